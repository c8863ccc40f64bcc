import { describe, expect, test } from 'vitest'
import { type Scenario, simulate } from './simulation.ts'

/** A count, or the first seed and the one past the last, as in 5000-10000. */
const [last, first = 0] = (process.env.UPSINK_FAULT_SEEDS ?? '12').split('-').map(Number).reverse()

test.each(Array.from({ length: last - first }, (_, i) => first + i))('seed %i heals', async (seed) => {
  await expect(simulate(seed, { rounds: 4 })).resolves.toBeUndefined()
})

test('a crash at each durable step of one run, in turn, heals', async () => {
  const kinds = new Set<string>()
  await simulate(3, { rounds: 1, crashesAt: (step) => !kinds.add(step) })
  const ofFiles = ['write .journal', 'sync .journal', 'remove .journal', 'rename ledger.json.draft', 'checkpoint level']
  expect([...kinds]).toEqual(expect.arrayContaining([...ofFiles, 'rename shard.json.draft', 'request']))
  for (const kind of kinds) {
    for (let nth = 0; ; nth++) {
      let seen = 0
      await simulate(3, { rounds: 1, crashesAt: (step) => step === kind && seen++ === nth })
      if (seen <= nth) break
    }
  }
})

describe('the checks find', () => {
  const planted = (plant: Scenario['plant']) => simulate(1, { rounds: 8, crashesAt: () => false, plant })

  test('a write that a replica lost', async () => {
    let isFirst = true
    const inReplica = ({ changes }: any, apply: () => void) => {
      if (isFirst && changes.length > 0) isFirst = false
      else apply()
    }
    await expect(planted({ inReplica })).rejects.toThrow(/the replica unmarked (lost a change|differs)/)
  })

  test('a write that a replica had twice', async () => {
    await expect(planted({ inReplica: (_, apply) => [apply(), apply()] })).rejects.toThrow('had a change twice')
  })

  test('writes that a replica had out of order', async () => {
    const held: (() => void)[] = []
    const atEnd = () => held.reverse().map((apply) => apply())
    await expect(planted({ inReplica: (_, apply) => held.push(apply), atEnd })).rejects.toThrow('out of order')
  })

  test.each<[string, (messages: any[]) => any[]]>([
    ['lost', (messages) => messages.slice(1)],
    ['had twice', (messages) => [...messages, ...messages]],
    ['had out of order', (messages) => messages.toReversed()],
  ])('messages that the table %s', async (_, inSource) => {
    await expect(planted({ inSource })).rejects.toThrow("the emitted changes differ from the model's")
  })
})
