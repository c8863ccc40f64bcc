import type { Sent } from '../support/memory-source.ts'

export const PLACEHOLDER = '__debezium_unavailable_value'

/** An event as Debezium sends it for Postgres with the default replica identity. */
export function event(op: string, lsn: number, row: any, more: any = {}): Sent {
  const { table = 'orders', timeMs = lsn, before = null, ...sent } = more
  const source = { connector: 'postgresql', db: 'shop', schema: 'public', table, lsn, ts_ms: timeMs }
  const images = op === 'd' ? { before: row, after: null } : { before, after: row }
  return { key: row && { id: row.id }, value: { ...images, source, op }, ...sent }
}

export function tombstone(id: number, partition = 0): Sent {
  return { key: { id }, value: null, partition }
}

/** Random work on a table whose `body` is TOASTed, and the messages of a connector that restarts now and then. */
export function simulate(below: (bound: number) => number, steps: number, partitions: number) {
  const rows = new Map<number, any>()
  const log: Sent[][] = []
  const sent: Sent[] = []
  const keyed = (op: string, lsn: number, row: any, headers = {}) =>
    event(op, lsn, row, { partition: row.id % partitions, headers })
  const removal = (lsn: number, id: number, headers = {}) => [
    keyed('d', lsn, { id, email: '', n: 0, body: null }, headers),
    tombstone(id, id % partitions),
  ]
  for (let lsn = 1; lsn <= steps; lsn++) {
    const [id, otherId, choice] = [below(8), below(8), below(40)]
    const old = rows.get(id)
    const keepsBody = below(4) > 0
    const row = {
      id,
      email: old && below(3) > 0 ? old.email : `u${lsn}`,
      n: lsn,
      body: old && keepsBody ? old.body : `b${lsn}`,
    }
    const image = old && keepsBody ? { ...row, body: PLACEHOLDER } : row
    if (choice === 0) {
      rows.clear()
      log.push([event('t', lsn, null, { partition: below(partitions) })])
    } else if (old && choice < 6) {
      rows.delete(id)
      log.push(removal(lsn, id))
    } else if (old && choice < 24 && !rows.has(otherId)) {
      rows.delete(id)
      rows.set(otherId, { ...row, id: otherId })
      const create = keyed('c', lsn, { ...image, id: otherId }, { '__debezium.oldkey': { id } })
      log.push([...removal(lsn, id, { '__debezium.newkey': { id: otherId } }), create])
    } else {
      rows.set(id, row)
      log.push([keyed(old ? 'u' : 'c', lsn, image)])
    }
    sent.push(...log.at(-1)!)
    if (below(25) === 0) sent.push(...log.slice(-1 - below(12)).flat())
  }
  return { rows: [...rows.values()], sent }
}

/** The same messages as a consumer might read them: each partition in order, in runs of any length. */
export function interleave(below: (bound: number) => number, sent: Sent[]) {
  const queues = [...new Set(sent.map(({ partition }) => partition))].map((partition) =>
    sent.filter((one) => one.partition === partition),
  )
  const read: Sent[] = []
  const longestRun = [2, 10, 1000][below(3)]
  while (read.length < sent.length) read.push(...queues[below(queues.length)].splice(0, 1 + below(longestRun)))
  return read
}
