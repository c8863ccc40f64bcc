import { describe, test } from 'vitest'
import { destinationConformance } from '../../src/outbox/conformance/index.ts'
import { MemoryDestination } from '../../src/testing/memory-destination.ts'

describe.each(['exactly-once', 'at-least-once'] as const)('a stand-in that gives %s', (guarantee) => {
  const open = () => {
    const standIn = Object.assign(new MemoryDestination(), { rejects: ({ name }: any) => name === 'bad' })
    return { destination: standIn.connector({ guarantee }) }
  }
  for (const { name, run } of destinationConformance({ guarantee, open, rejectedRow: { id: 100, name: 'bad' } }))
    test(name, run)
})
