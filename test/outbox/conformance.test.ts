import { expect, it } from 'vitest'
import { destinationConformance } from '../../src/outbox/conformance/index.ts'
import type { Destination } from '../../src/outbox/destination.ts'
import { FakeDestination } from './fake-destination.ts'

async function failuresOf(spoil: (fake: FakeDestination) => Partial<Destination>): Promise<string[]> {
  const open = () => {
    const fake = Object.assign(new FakeDestination(), { rejects: (row: string) => row.includes('bad') })
    return {
      destination: { guarantee: fake.guarantee, rows: fake.rows, connect: fake.connect.bind(fake), ...spoil(fake) },
    }
  }
  const cases = destinationConformance({ guarantee: 'exactly-once', open, rejectedRow: { id: 100, name: 'bad' } })
  const results = await Promise.allSettled(cases.map(({ run }) => run()))
  return cases.filter((_, index) => results[index].status === 'rejected').map(({ name }) => name)
}

it('passes the destination that the outbox is tested with', async () => {
  expect(await failuresOf(() => ({}))).toEqual([])
})

it('fails a destination that neither fences nor keeps marks', async () => {
  const failures = await failuresOf((fake) => ({
    connect: (writer) => fake.connect({ ...writer, isExactlyOnce: false }),
  }))
  expect(failures).toEqual([
    expect.stringMatching(/last mark/),
    expect.stringMatching(/newer one/),
    expect.stringMatching(/cut short/),
  ])
})

it('fails a destination that takes all rows for the same', async () => {
  expect(await failuresOf(() => ({ isSameRow: () => true }))).toEqual([expect.stringMatching(/replaces a row whole/)])
})
