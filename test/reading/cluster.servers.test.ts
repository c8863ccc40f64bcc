import { once } from 'node:events'
import { get } from 'node:http'
import { createInterface } from 'node:readline'
import { expect, onTestFinished, test } from 'vitest'
import { connect } from '../../src/client/index.ts'
import { followChanges } from '../../src/reading/change-stream.ts'
import { type Instance, Stage } from '../cluster/instances.ts'
import { eventually } from '../connectors/kafka/harness.ts'
import { logInto } from '../support/tables.ts'

const NO_DESTINATIONS = { destinations: {} }

/** The table that a subscriber makes of the changes, and those whose `previous` shows a gap or a repeat. */
function copyOfTable() {
  const [rows, misfits] = [new Map<number, any>(), [] as unknown[]]
  const take = (change: any) => {
    if (rows.get(change.key.id)?.src !== change.previous?.src) misfits.push(change)
    if (change.row) rows.set(change.key.id, change.row)
    else rows.delete(change.key.id)
  }
  return { rows, misfits, take }
}

test('while shards move, no row is missing over HTTP, and subscribers have each change once', async () => {
  const stage = await Stage.create(4, { sink: NO_DESTINATIONS })
  const first = await stage.start()
  await first.sink.caughtUp()
  const url = `${first.service.url}/sinks/orders`

  const [overHttp, inProcess, inClient] = [copyOfTable(), copyOfTable(), copyOfTable()]
  const [events] = await once(get(`${url}/changes`), 'response')
  createInterface({ input: events })
    .on('error', () => undefined)
    .on('line', (line) => line.startsWith('data: ') && overHttp.take(JSON.parse(line.slice(6))))
  first.sink.subscribe({ next: inProcess.take, error: (error) => inProcess.misfits.push(error) })
  const client = await connect(first.service.url!, { logger: logInto() })
  onTestFinished(() => client.close())
  const cached = await client.map('orders', { 'near-cache': {} })
  await cached.addEntryListener(({ key, value, oldValue }: any) =>
    inClient.take({ key: { id: key }, row: value, previous: oldValue }),
  )

  const steady = Array.from({ length: 12 }, (_, i) => 1000 + i)
  await stage.kafka.send(
    stage.input,
    steady.flatMap((id) => stage.workload.step(id)),
  )
  await first.sink.caughtUp()
  const statuses = new Set<number | string>()
  let isMoving = true
  const load = (async () => {
    while (isMoving) {
      await stage.send(20)
      for (const answer of await Promise.all(steady.map((id) => fetch(`${url}/rows/${id}`)))) {
        statuses.add(answer.status)
        await answer.text()
      }
      const scan = await fetch(`${url}/rows?from=1000`)
      const lines = await scan.text().catch(() => undefined)
      if (scan.ok && lines !== undefined && lines.split('\n').length !== steady.length + 1) statuses.add('a short scan')
      await cached.getAll([1, 2, 3, 4, 5]).catch(() => undefined)
    }
  })()

  const second = await stage.start()
  await stage.balanced([first, second], [2, 2])
  const third = await stage.start()
  await stage.balanced([first, second, third], [1, 1, 2])
  await second.service.close()
  await stage.balanced([first, third], [2, 2])
  isMoving = false
  await load

  expect([...statuses].filter((status) => status !== 503)).toEqual([200])
  for (const { rows, misfits } of [overHttp, inProcess, inClient])
    await eventually(() => expect({ rows, misfits }).toEqual({ rows: stage.workload.table, misfits: [] }))
  for (const id of [1, 2, 3, 4, 5])
    await eventually(async () => expect(await cached.get(id)).toEqual(stage.workload.table.get(id)))
})

test('after a restore from a compacted changelog, a subscriber goes on from the head, and is refused from further back', async () => {
  const compaction = { 'segment.ms': 50, 'min.compaction.lag.ms': 0, 'min.cleanable.dirty.ratio': 0 }
  const stage = await Stage.create(1, { sink: NO_DESTINATIONS, cluster: { 'topic-config': compaction } })
  const leaving = new AbortController()
  onTestFinished(() => leaving.abort())
  async function firstOf({ sink }: Instance, cursor?: string) {
    const stream = followChanges(sink.table.dispatcher, { cursor, signal: leaving.signal })
    return { stream, cursor: (await stream.next()).value.cursorAfter(0) }
  }
  const first = await stage.start()
  await first.sink.caughtUp()
  const early = await firstOf(first)
  await eventually(async () => {
    await stage.send(50)
    await first.sink.caughtUp()
    const records = await stage.kafka.read(stage.changelog)
    expect(records.length).toBeLessThan(records.at(-1)!.offset / 2)
  })
  const head = await firstOf(first)
  await first.service.close()

  await stage.kafka.send(stage.input, stage.workload.step(1000))
  const second = await stage.start()
  await second.sink.caughtUp()
  await expect(firstOf(second, early.cursor)).rejects.toMatchObject({ code: 'EXPIRED' })
  const { changes } = (await (await firstOf(second, head.cursor)).stream.next()).value
  expect(changes.map(({ row }: any) => JSON.parse(row))).toEqual([stage.workload.table.get(1000)])
})
