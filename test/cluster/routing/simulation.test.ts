import { expect, test } from 'vitest'
import { Space } from '../../../src/state/spaces.ts'
import { STRATEGY_NAMES } from '../../../strategies/index.ts'
import { interleave, simulate } from '../../normalize/database.ts'
import type { Sent } from '../../support/memory-source.ts'
import { seeded } from '../../support/scratch.ts'
import { type SetOptions, through } from './shard-set.ts'

const RUNS = Number(process.env.UPSINK_TEST_RUNS ?? 15)
const seeds = (count: number) => Array.from({ length: Math.ceil(count) }, (_, seed) => seed)

test.each([[undefined], [['email']]])(
  'key %j: shards with delays and crashes end equal to the database, through key changes, TOAST, truncates and resends',
  async (key) => {
    let crashCount = 0
    for (const seed of seeds(RUNS / 2)) {
      const below = seeded(seed)
      const { rows, sent } = simulate(below, 120, 2 + below(3))
      const options = { key, below, strategy: STRATEGY_NAMES[below(4)] }
      await through(2 + below(3), interleave(below, sent), options, async (set) => {
        expect(await set.rows()).toEqual(rows.toSorted((a, b) => a.id - b.id))
        expect((await set.contents()).counters).toMatchObject({ liveRows: rows.length, messages: sent.length })
        expect(await set.recordCount(Space.heldMessage)).toBe(0)
        crashCount += set.crashCount
      }).catch((error) => expect.fail(`seed ${seed}: ${error.stack}`))
    }
    expect(crashCount).toBeGreaterThan(0)
  },
)

type Below = (bound: number) => number
const rowOf = (below: Below) => ({ id: below(30) ? below(8) : null, email: `u${below(5)}`, n: below(2) })
const pick = <T>(below: Below, ...choices: T[]) => choices[below(choices.length)]

/** Messages with no database behind them: any row may be added, changed or retracted, and some are bad. */
const MESSAGES: Record<string, (below: Below, index: number) => Sent> = {
  'changelog-json': (below) => ({ value: { op: pick(below, '+I', '+U', '-U', '-D'), data: rowOf(below) } }),
  'upsert-json': (below) => {
    const row = rowOf(below)
    return { key: { id: row.id }, value: below(4) ? row : null }
  },
  'canal-json': (below, index) => {
    const type = below(30) ? pick(below, 'INSERT', 'UPDATE', 'UPDATE', 'DELETE') : 'TRUNCATE'
    const data = [rowOf(below), rowOf(below)]
    const old = type === 'UPDATE' ? [{ id: below(8) }, { email: `u${below(5)}` }] : null
    const table = pick(below, 'east', 'west')
    return { value: { type, data, old, database: 'shop', table, pkNames: ['id'], es: 1 + (index >> 4) } }
  },
  'ogg-json': (below, index) => {
    const [opType, { id, email, n }] = [below(30) ? pick(below, 'I', 'U', 'U', 'D') : 'T', rowOf(below)]
    const after = opType === 'I' ? { id, email, n } : pick<object>(below, { id, n }, { id, email })
    const before = { id: below(4) ? id : below(8) }
    return { value: { table: 'ORDERS', op_type: opType, primary_keys: ['id'], pos: `${index + 1}`, before, after } }
  },
}

test.each<[string, SetOptions]>([
  ['changelog-json', {}],
  ['changelog-json', { match: ['email'] }],
  ['upsert-json', { key: ['email'] }],
  ['canal-json', {}],
  ['canal-json', { key: ['email'], match: 'key' }],
  ['ogg-json', {}],
  ['ogg-json', { key: ['email'] }],
])('%s with %j: from one partition, shards hold just what a lone table does', async (format, settings) => {
  for (const seed of seeds(RUNS / 8)) {
    const below = seeded(seed)
    const partition = below(3)
    const sent = seeds(150).map((index) => ({ ...MESSAGES[format](below, index), partition }))
    const options: SetOptions = { ...settings, format, onError: 'dead-letter' }
    const lone = await through(1, sent, options, (set) => set.contents())
    expect(lone.counters.adds).toBeGreaterThan(20)
    expect(await through(3, sent, { ...options, below }, (set) => set.contents()), `seed ${seed}`).toEqual(lone)
  }
})
