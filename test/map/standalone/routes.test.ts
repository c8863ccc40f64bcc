import { expect, onTestFinished, test } from 'vitest'
import { NotingStore, newDir, startService } from './harness.ts'

async function served(settings = {}) {
  const service = await startService(newDir(), { server: { port: 0 }, maps: { m: settings } })
  const call = async (path: string, init?: RequestInit) => {
    const response = await fetch(`${service.url}/maps${path}`, init)
    return [response.status, (await response.text()).trim()] as const
  }
  const follow = async (query = '', headers = {}) => {
    const gone = new AbortController()
    onTestFinished(() => gone.abort())
    const response = await fetch(`${service.url}/maps/m/changes${query}`, { headers, signal: gone.signal })
    const reader = response.body!.pipeThrough(new TextDecoderStream()).getReader()
    let text = ''
    const events = () =>
      [...text.matchAll(/(?:event: (.*)\n)?id: (.*)\ndata: (.*)\n\n/g)].map(([, event, id, data]) => ({
        event,
        id,
        ...JSON.parse(data),
      }))
    return async (count: number) => {
      while (events().length < count) text += (await reader.read()).value ?? expect.fail('the stream has ended')
      return events()
    }
  }
  return { map: service.map<any, any>('m'), call, follow }
}

test('gives a value by its key, read as JSON and then as a string', async () => {
  const { map, call } = await served()
  await map.setAll([
    [1, 'number'],
    ['1', 'string'],
    ['2', 2n ** 64n],
    ['a/b', true],
    [{ id: 1 }, 'object'],
    ['null', 0],
  ])
  const keys = ['1', '"1"', '2', 'a/b', '{"id":1}', 'null']
  const values = await Promise.all(keys.map(async (key) => (await call(`/m/rows/${encodeURIComponent(key)}`))[1]))
  expect(values).toEqual(['"number"', '"string"', '18446744073709551616', 'true', '"object"', '0'])
  expect([(await call('/m/rows/3'))[0], (await call('/other/rows/1'))[0]]).toEqual([404, 404])
})

test('lists entries, with a filter and a limit', async () => {
  const { map, call } = await served()
  await map.setAll(Array.from({ length: 600 }, (_, n) => [n, { n }]))
  expect(await call(`/m/rows?where=${encodeURIComponent('n > 597')}`)).toEqual([
    200,
    '{"key":598,"value":{"n":598}}\n{"key":599,"value":{"n":599}}',
  ])
  expect((await call('/m/rows?limit=300'))[1].split('\n')).toHaveLength(300)
  expect([await call('/m/rows?limit=0'), (await call('/m/rows?where=n%20%3E'))[0]]).toEqual([[200, ''], 400])
})

test('streams changes, and resumes after an id for as long as it has them', async () => {
  const { map, call, follow } = await served()
  const read = await follow()
  await map.set('a', 1)
  await map.set('a', 2)
  await map.evict('a')
  await map.set('b', 1)
  await map.clear()
  const events = await read(5)
  expect(events).toMatchObject([
    { key: 'a', row: 1, previous: null, timeMs: expect.any(Number) },
    { key: 'a', row: 2, previous: 1 },
    { key: 'a', row: null, previous: 2, type: 'evicted' },
    { key: 'b' },
    { event: 'reset', type: 'cleared' },
  ])
  const resumed = await (await follow('?only=keys', { 'last-event-id': events[2].id }))(2)
  expect(resumed[0]).toEqual({ ...events[3], row: undefined, previous: undefined })
  for (const key of 'abc') await map.set(key, 'x'.repeat(3 * 2 ** 20))
  expect([(await call(`/m/changes?after=${events[2].id}`))[0], (await call('/m/changes?after=other-1'))[0]]).toEqual([
    410, 410,
  ])
})

test('shows and steers the store, whose evicted entries are no changes', async () => {
  const store = new NotingStore()
  const { map, call, follow } = await served({ 'map-store': { 'class-name': store, 'write-delay-seconds': 3600 } })
  const post = async (path: string) => JSON.parse((await call(`/m/${path}`, { method: 'POST' }))[1])
  const read = await follow()
  await map.set('a', 1)
  await map.evict('a')
  await map.set('b', 1)
  expect(await read(2)).toMatchObject([{ key: 'a' }, { key: 'b' }])
  expect(await post('destinations/map-store/pause')).toMatchObject({
    destinations: { 'map-store': { state: 'paused' } },
  })
  await post('destinations/map-store/resume')
  await post('delivered')
  expect(store.rows.size).toBe(2)
  expect(await post('destinations/other/pause')).toMatchObject({
    error: expect.stringMatching(/The map m has no destination other/),
  })
  expect(JSON.parse((await call(''))[1])).toMatchObject([{ name: 'm', status: 'running', stats: { entries: 1 } }])
})

test('an attempt to connect that arrives late does not end the session of a later one', async () => {
  const { call } = await served()
  const lane = { sender: 'a'.repeat(16), shard: 0, lane: 0 }
  const post = (route: string, body: unknown) =>
    call(`/m/wan/1/${route}`, { method: 'POST', body: JSON.stringify(body) })
  const { session } = JSON.parse((await post('sessions', { ...lane, writer: 'one', attempt: 2 }))[1])
  const write = async () =>
    (await post('batches', [{ policy: 'PassThrough', lane: { ...lane, session, mark: 'm' } }]))[0]
  expect([(await post('sessions', { ...lane, writer: 'one', attempt: 1 }))[0], await write()]).toEqual([409, 200])
  expect([(await post('sessions', { ...lane, writer: 'other', attempt: 1 }))[0], await write()]).toEqual([200, 409])
})

const SITE = `${'a'.repeat(16)}.${'b'.repeat(8)}`
const VERSION = JSON.stringify({ site: SITE, count: 1, timeMs: 1, seen: { [SITE]: 1 }, birth: 0, hits: 0 })
const HEAD = '{"policy":"PassThrough"}'

test.each([
  '',
  '[{"policy":"Mine"}]',
  `[{"policy":"PassThrough","more":[${'{},'.repeat(50_000)}1]}]`,
  `[${HEAD},"a",[${VERSION},1],"b"]`,
  `[${HEAD},"a",[${VERSION},1],"b",[{},1]]`,
  `[${HEAD},"a",[${VERSION},null]]`,
  `[${HEAD},"a",[${VERSION},1],"a",[${VERSION},2]]`,
  `[${HEAD},"a",[${VERSION},1]] more`,
])('refuses a malformed batch whole: %#', async (body) => {
  const { map, call } = await served()
  expect(await call('/m/wan/1/batches', { method: 'POST', body })).toEqual([
    400,
    expect.stringMatching(/The body is not/),
  ])
  expect(await map.size()).toBe(0)
})
