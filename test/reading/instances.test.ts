import { once } from 'node:events'
import { createServer } from 'node:http'
import { buffer } from 'node:stream/consumers'
import { NEVER, of, Subject } from 'rxjs'
import { expect, onTestFinished, test, vi } from 'vitest'
import { encodeKeyPart } from '../../src/changelog/key.ts'
import { ownerOf } from '../../src/cluster/routing/placement.ts'
import { followChanges } from '../../src/reading/change-stream.ts'
import { answerForwarded, remoteCalls } from '../../src/reading/remote-calls.ts'
import { Caller } from '../../src/server/caller.ts'
import { Sink } from '../../src/service/sink.ts'
import { UpsinkError } from '../../src/support/errors.ts'
import { change, MemoryTopic } from '../support/memory-source.ts'
import { scratchDir, toArray } from '../support/scratch.ts'
import { startOn } from '../support/services.ts'

const shardOf = (key: Buffer, shardCount: number) => ownerOf({ shardCount }, { key: [] }, key)

const SHARDS = [0, 1, 2]
const shardOfId = (id: number) => shardOf(encodeKeyPart(String(id), false), SHARDS.length)
const rowsTo = (count: number) => Array.from({ length: count }, (_, id) => ({ id, even: id % 2 === 0 }))

/** Real shards and real forwarding; only who owns what is played by the test. */
async function instances(owners: (number | undefined)[], sink = {}) {
  const topics = SHARDS.map(() => new MemoryTopic())
  const services = await Promise.all(
    topics.map((orders) => startOn(scratchDir(), { orders }, { sinks: { orders: sink } })),
  )
  const runners = services.map(({ runners: [runner] }, index) => Object.assign(runner.local, { index }) && runner)
  const [moved$, caller] = [new Subject<void>(), await Caller.create({})]
  const urls: string[] = []
  const sinks = SHARDS.map((self) => {
    const shards: any = {
      count: SHARDS.length,
      isShared: true,
      shardOf: (key: Buffer) => shardOf(key, SHARDS.length),
      readable: (shard: number) => (owners[shard] === self ? runners[shard].local : undefined),
      get runners() {
        return runners.filter((_, shard) => owners[shard] === self)
      },
      ownerUrl: (shard: number) => urls[owners[shard]!],
      moved$,
      lost$: NEVER,
      error$: of(undefined),
    }
    return new Sink('orders', shards, {
      remote: (url: string) => remoteCalls(async () => caller, url, 'orders'),
    } as any)
  })
  for (const { localCalls } of sinks) {
    const server = createServer(async (request, response) =>
      answerForwarded(localCalls, await buffer(request), response).catch(() => undefined),
    )
    await once(server.listen(0, '127.0.0.1'), 'listening')
    urls.push(`http://127.0.0.1:${(server.address() as any).port}`)
    onTestFinished(() => server.close().closeAllConnections())
  }
  const send = async (op: any, rows: any[]) => {
    for (const row of rows) topics[shardOfId(row.id)].send(change(op, row))
    await Promise.all(services.map((service) => service.caughtUp()))
  }
  const move = (shard: number, owner: number | undefined) => {
    owners[shard] = owner
    moved$.next()
  }
  return { sinks, send, move, topics, services }
}

test('any instance answers any read, also one that has no shard', async () => {
  const { sinks, send } = await instances([0, 1, 1], { segments: {} })
  const [rows, before] = [rowsTo(3000), Date.now()]
  await vi.waitFor(() => expect(Date.now()).toBeGreaterThan(before))
  await send('+I', rows)
  for (const sink of sinks) {
    expect(await Promise.all([1, 2, 3, 4, -1].map((id) => sink.get(id)))).toEqual([...rows.slice(1, 5), undefined])
    expect(await toArray(sink.scan())).toEqual(rows)
    expect(await toArray(sink.scan({ from: 10, limit: 3, where: 'even = true' }))).toEqual([
      rows[10],
      rows[12],
      rows[14],
    ])
    expect((await toArray(sink.diff({ since: before, to: 5 }))).map(({ row }) => row)).toEqual(rows.slice(0, 6))
    expect(await sink.table.size()).toBe(rows.length)
    expect((await sink.explain(7))?.liveRows).toMatchObject([{ row: rows[7], isVisible: true }])
    await expect(sink.get(1, { asOf: '2001-01-01' })).rejects.toMatchObject({
      code: 'EXPIRED',
      earliestMs: expect.any(Number),
    })
  }
})

test('a read of a moving shard waits for its new owner, and a scan that loses a shard fails rather than ends', async () => {
  const { sinks, send, move } = await instances([0, 1, 2])
  const rows = rowsTo(20_000)
  await send('+I', rows)
  move(shardOfId(5), undefined)
  const reads = Promise.all([sinks[0].get(5), toArray(sinks[1].scan({ to: 9 }))])
  setTimeout(() => move(shardOfId(5), 0), 50)
  expect(await reads).toEqual([rows[5], rows.slice(0, 10)])

  move(0, 0)
  const scan = sinks[0].scan()
  await scan.next()
  move(0, 1)
  await expect(toArray(scan)).rejects.toMatchObject({ code: 'UNAVAILABLE' })
})

test('a read that meets an owner as it stops waits for the next', async () => {
  const { sinks, send, move } = await instances([1, 1, 1])
  await send('+I', rowsTo(1))
  await sinks[0].get(0)
  vi.spyOn(sinks[1].shards, 'readable').mockImplementation(() => {
    move(shardOfId(0), 2)
    throw new UpsinkError('STOPPED', 'The sink orders no longer runs.')
  })
  expect(await sinks[0].get(0)).toEqual(rowsTo(1)[0])
})

test('a subscription has each change once, across moves and from any cursor', async () => {
  const { sinks, send, move } = await instances([0, 1, 2])
  const leaving = new AbortController()
  onTestFinished(() => leaving.abort())
  const take = async (stream: ReturnType<typeof followChanges>, count: number) => {
    const seen: { id: number; cursor: string }[] = []
    while (seen.length < count) {
      const { changes, cursorAfter } = (await stream.next()).value
      seen.push(...changes.map(({ row }: any, i: number) => ({ id: JSON.parse(row).id, cursor: cursorAfter(i + 1) })))
    }
    return seen
  }
  const follow = (cursor?: string) => followChanges(sinks[0].table.dispatcher, { cursor, signal: leaving.signal })
  const stream = follow()
  await stream.next()
  const rows = rowsTo(30)
  await send('+I', rows.slice(0, 15))
  move(0, 2)
  move(1, 0)
  await send('+I', rows.slice(15))
  const seen = await take(stream, 30)
  const ids = (some: typeof seen) => some.map(({ id }) => id).sort((a, b) => a - b)
  expect(ids(seen)).toEqual(rows.map(({ id }) => id))
  for (const at of [0, 7, 14, 28])
    expect(ids(await take(follow(seen[at].cursor), 29 - at))).toEqual(ids(seen.slice(at + 1)))
})

test("commands reach each shard's owner, and dead letters name their shard", async () => {
  const { sinks, topics, services } = await instances([0, 1, 2])
  topics[2].send({ value: 'not json' })
  const position = await vi.waitFor(() => services[2].status()[0].error!.position!)
  await expect(sinks[0].skip('in:0:99')).rejects.toThrow(`stopped at ${position}`)
  await sinks[0].skip(position)
  await services[2].caughtUp()
  expect(await toArray(sinks[1].deadLetters())).toMatchObject([{ shard: 2, number: 1, position }])
  await expect(sinks[1].clearDeadLetters(1)).rejects.toMatchObject({ code: 'CONFIG' })
  await sinks[1].clearDeadLetters(1, 2)
  expect(await toArray(sinks[0].deadLetters())).toEqual([])
  await sinks[0].pause()
  expect(services.map((service) => service.status()[0].status)).toEqual(['paused', 'paused', 'paused'])
})

test('an instance that has no shard, or only an empty one, still knows the key', async () => {
  const source = { topics: ['in'], format: 'debezium-json' }
  const { sinks, topics, services } = await instances([0, 1, 1], { source })
  const changes: unknown[] = []
  const subscription = sinks[2].subscribe({
    next: ({ key }) => changes.push(key),
    error: (error) => changes.push(error),
  })
  onTestFinished(() => subscription.unsubscribe())
  const id = [1, 2, 3, 4, 5, 6].find((one) => shardOfId(one) > 0)!
  const column = {
    field: 'id',
    type: 'bytes',
    name: 'org.apache.kafka.connect.data.Decimal',
    parameters: { scale: '0' },
  }
  const schema = { type: 'struct', fields: [{ field: 'after', type: 'struct', fields: [column] }] }
  await vi.waitFor(async () => {
    const after = { id: Buffer.of(id).toString('base64'), at: performance.now() }
    topics[shardOfId(id)].send({ value: JSON.stringify({ schema, payload: { op: 'c', after } }) })
    await services[shardOfId(id)].caughtUp()
    expect(changes).not.toEqual([])
  }, 20_000)
  expect(changes[0]).toEqual({ id: `${id}` })
  expect(await sinks[0].get(`${id}`)).toMatchObject({ id: `${id}` })
})
