import { once } from 'node:events'
import { request } from 'node:http'
import { createInterface } from 'node:readline'
import { expect, onTestFinished, test, vi } from 'vitest'
import { systemClock } from '../../src/support/clock.ts'
import { change, MemoryTopic } from '../support/memory-source.ts'
import { scratchDir } from '../support/scratch.ts'
import { startOn } from '../support/services.ts'

const serve = (dir: string, orders: MemoryTopic, options = {}, sink = {}) =>
  startOn(dir, { orders }, { server: { port: 0 }, sinks: { orders: sink } }, options)

async function subscribe(url: string | undefined, lastId?: string, query = '') {
  const headers = lastId ? { 'last-event-id': lastId } : {}
  const [response] = await once(request(`${url}/sinks/orders/changes${query}`, { headers }).end(), 'response')
  onTestFinished(() => response.destroy())
  const seen = { status: response.statusCode, ids: [] as string[], events: [] as any[], response }
  createInterface({ input: response })
    .on('error', () => undefined)
    .on('line', (line) => {
      if (line.startsWith('id: ')) seen.ids.push(line.slice(4))
      if (line.startsWith('data: ')) seen.events.push(JSON.parse(line.slice(6)))
    })
  return seen
}

const untilCount = (list: unknown[], count: number) => vi.waitFor(() => expect(list).toHaveLength(count), 20_000)

test('events carry inserts, updates and deletes, with rows on one line, or only their keys', async () => {
  const topic = new MemoryTopic()
  const service = await serve(scratchDir(), topic)
  const [full, keys] = [await subscribe(service.url), await subscribe(service.url, undefined, '?only=keys')]
  for (const message of [{ value: '{"op":"+I","data":{"id":1,\n"v":1}}' }, change('+U', { id: 1, v: 2 })]) {
    topic.send(message)
    await service.caughtUp()
  }
  topic.send(change('-D', { id: 1, v: 1 }), change('-D', { id: 1, v: 2 }))
  await untilCount(full.events, 3)
  expect(full.events).toMatchObject([
    { key: { id: 1 }, row: { id: 1, v: 1 }, previous: null },
    { key: { id: 1 }, row: { id: 1, v: 2 }, previous: { id: 1, v: 1 } },
    { key: { id: 1 }, row: null, previous: { id: 1, v: 2 } },
  ])
  await untilCount(keys.events, 3)
  expect(keys.events[0]).toEqual({ key: { id: 1 }, timeMs: expect.any(Number) })
})

test('a subscriber resumes in the middle of a commit, and after a restart has what it missed', async () => {
  const [dir, topic] = [scratchDir(), new MemoryTopic()]
  const first = await serve(dir, topic)
  const before = await subscribe(first.url)
  topic.send(...[1, 2, 3].map((id) => change('+I', { id })))
  await untilCount(before.events, 3)
  await first.close()
  topic.send(change('+I', { id: 4 }))
  const second = await serve(dir, topic)
  await second.caughtUp()
  const after = await subscribe(second.url, before.ids[1])
  await untilCount(after.events, 3)
  expect(after.events.map(({ key }) => key.id)).toEqual([2, 3, 4])
})

test("a quiet subscriber's id moves on with commits that change no row", async () => {
  let aheadMs = 0
  const topic = new MemoryTopic()
  const service = await serve(scratchDir(), topic, { clock: { ...systemClock, nowMs: () => Date.now() + aheadMs } })
  const { ids, events } = await subscribe(service.url)
  await untilCount(ids, 1)
  aheadMs = 120_000
  topic.send(change('-D', { id: 1 }))
  await untilCount(ids, 2)
  expect(events).toEqual([])
})

test('a place that is not kept is refused, never skipped', async () => {
  const [dir, topic] = [scratchDir(), new MemoryTopic().send(change('+I', { id: 1 }))]
  const first = await serve(dir, topic)
  await first.caughtUp()
  const { ids } = await subscribe(first.url)
  await untilCount(ids, 1)
  expect((await subscribe(first.url, 'nonsense')).status).toBe(400)
  expect((await subscribe(first.url, ids[0].replace(/\.\d+\./, '.999.'))).status).toBe(410)
  await first.close()

  const clock = { nowMs: () => Date.now() + 3_600_000, sleep: systemClock.sleep }
  const later = await serve(dir, topic.send(change('+I', { id: 2 })), { clock })
  await later.caughtUp()
  expect((await subscribe(later.url, ids[0])).status).toBe(410)
  await subscribe(later.url)
  expect((await subscribe(later.url, ids[0])).status).toBe(410)
  await later.close()

  expect((await subscribe((await serve(dir, topic, { rebuild: ['orders'] })).url, ids[0])).status).toBe(410)
})

test('as-of reads, diffs and histories have routes', async () => {
  const topic = new MemoryTopic().send(change('+I', { id: 1, v: 1 }))
  const service = await serve(scratchDir(), topic, {}, { segments: {} })
  await service.caughtUp()
  const then = new Date()
  await vi.waitFor(() => expect(Date.now()).toBeGreaterThan(+then))
  topic.send(change('+I', { id: 1, v: 2 }))
  await service.caughtUp()
  const get = (path: string) => fetch(`${service.url}/sinks/orders/${path}`)
  const json = async (path: string) => (await get(path)).json()
  const inParis = new Date(+then + 3_600_000).toISOString().replace('Z', '+01:00')
  expect(await json(`rows/1?as-of=${inParis}`)).toEqual({ id: 1, v: 1 })
  expect(await json(`rows?as-of=${then.toISOString()}&where=v=1`)).toEqual({ id: 1, v: 1 })
  expect(await json(`diff?since=${then.toISOString()}`)).toEqual({
    key: { id: 1 },
    previous: { id: 1, v: 1 },
    row: { id: 1, v: 2 },
  })
  expect(await json('rows/1/history')).toMatchObject({ liveRowCount: 2 })
  expect(await json('rows/1?as-of=2001-01-01')).toMatchObject({ code: 'EXPIRED', earliest: expect.any(String) })
  expect((await get('rows?as-of=yesterday')).status).toBe(400)
  expect((await get('rows?where=v=')).status).toBe(400)
})
