import { expect, test } from 'vitest'
import { MemoryTopic, type Sent } from '../support/memory-source.ts'
import { scratchDir, seeded } from '../support/scratch.ts'
import { feed, openTable, rowsOf } from '../support/tables.ts'

const KEY = ['shop', 'id']
const RUNS = Number(process.env.UPSINK_TEST_RUNS ?? 4)

interface Event {
  position: number
  before?: any
  after?: any
}

const pick = (row: any, columns: string[]) => Object.fromEntries(columns.map((column) => [column, row[column]]))
const changed = ({ before, after }: Event) => Object.keys(after).filter((column) => before[column] !== after[column])
const kindOf = ({ before, after }: Event) => (before ? (after ? 1 : 2) : after ? 0 : 3)
const oldOf = (event: Event) => (kindOf(event) === 1 ? pick(event.before, changed(event)) : undefined)
const secondsOf = ({ position }: Event) => 1 + Math.floor(position / 5)

/** An event as each producer sends it. One with no images is a truncate. */
const PRODUCERS: Record<string, (event: Event) => Sent[]> = {
  'canal-json': (event) => {
    const type = ['INSERT', 'UPDATE', 'DELETE', 'TRUNCATE'][kindOf(event)]
    const [row, old] = [event.after ?? event.before, oldOf(event)]
    const rows = { data: row && [row], old: old && [old], pkNames: row && KEY }
    return [{ value: { database: 'd', table: 't', type, es: 1000 * secondsOf(event), ...rows } }]
  },
  'maxwell-json': (event) => {
    const type = ['insert', 'update', 'delete', 'truncate'][kindOf(event)]
    const data = event.after ?? event.before
    const source = { database: 'd', table: 't', ts: secondsOf(event), position: `bin.000001:${event.position}` }
    return [
      { key: data && { 'pk.shop': data.shop, 'pk.id': data.id }, value: { ...source, type, data, old: oldOf(event) } },
    ]
  },
  'ogg-json': (event) => {
    const isUpdate = kindOf(event) === 1
    const before = event.before && pick(event.before, KEY)
    const after = isUpdate ? pick(event.after, [...KEY, ...changed(event)]) : event.after
    const pos = String(event.position).padStart(20, '0')
    return [{ value: { table: 'T', op_type: 'IUDT'[kindOf(event)], primary_keys: KEY, pos, before, after } }]
  },
  'debezium-flat-json': ({ position, before, after }) => {
    const message = (row: any, added: object) => ({
      key: row && pick(row, KEY),
      value: { ...row, __lsn: position, __table: 't', ...added },
    })
    if (!before && !after) return [message(undefined, { __op: 't' })]
    const isGone = before && KEY.some((column) => before[column] !== after?.[column])
    const gone = isGone ? [{ key: pick(before, KEY), value: null }] : []
    return after ? [...gone, message(after, { __deleted: 'false' })] : gone
  },
}

/** Random work on a table with a composite key, from a producer that now and then sends its last events again. */
function simulate(below: (bound: number) => number) {
  const rows = new Map<string, any>()
  const [log, events]: Event[][] = [[], []]
  const anyKey = () => ({ shop: ['a', 'a,1'][below(2)], id: String(below(3)) })
  const nameOf = (row: any) => JSON.stringify(pick(row, KEY))
  for (let position = 1; position <= 60; position++) {
    const [key, otherKey, choice] = [anyKey(), anyKey(), below(30)]
    const before = choice > 0 ? rows.get(nameOf(key)) : undefined
    let after = choice > 0 ? { ...key, email: `u${position}`, body: `b${position}`, ...before } : undefined
    if (before && choice < 6) after = undefined
    else if (before && choice < 14 && !rows.has(nameOf(otherKey))) after = { ...before, ...otherKey }
    else if (before)
      after = { ...before, ...[{ email: `u${position}` }, { body: null }, { body: `b${position}` }][below(3)] }
    if (choice === 0) rows.clear()
    if (before) rows.delete(nameOf(before))
    if (after) rows.set(nameOf(after), after)
    log.push({ position, before, after })
    events.push({ position, before, after })
    if (below(8) === 0) events.push(...log.slice(-1 - below(6)))
  }
  return { rows: [...rows.values()], events }
}

const byEmail = (rows: any[]) => rows.toSorted((a, b) => a.email.localeCompare(b.email))

test.each(Object.keys(PRODUCERS).flatMap((format) => [[format, undefined] as const, [format, ['email']] as const]))(
  '%s, key %j: the table equals the database through key changes, truncates and resends',
  async (format, key) => {
    for (let seed = 1; seed <= RUNS; seed++) {
      const { rows, events } = simulate(seeded(seed))
      const table = await openTable(scratchDir({ inMemory: true }), { key })
      try {
        await feed(table, new MemoryTopic().send(...events.flatMap(PRODUCERS[format])), format)
        expect(byEmail(await rowsOf(table)), `seed ${seed}`).toEqual(byEmail(rows))
      } finally {
        await table.shard.close()
      }
    }
  },
)
