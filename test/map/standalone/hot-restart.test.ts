import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { expect, onTestFinished, test } from 'vitest'
import { ExactNumber } from '../../../src/changelog/values.ts'
import { systemClock } from '../../../src/support/clock.ts'
import { copyAsIfKilled, scratchDir, seeded, toArray } from '../../support/scratch.ts'
import { contents, newDir, openMap, SkippingClock, startService } from './harness.ts'

const HOT = { 'hot-restart': { enabled: true } }
const LIBRARY = new URL('../../../dist/src/index.js', import.meta.url).href

test('brings back values, keys and indexes exactly, and tells no listener', async () => {
  const events: unknown[] = []
  const settings = {
    ...HOT,
    indexes: { n: {} },
    'entry-listeners': [{ 'class-name': (event: unknown) => events.push(event) }],
  }
  const entries: [any, any][] = [
    [1, { n: 9007199254740993n }],
    ['1', { n: new ExactNumber('0.12345678901234567890123') }],
    ['é\0', 'text ]\n'],
    [{ a: [1] }, [false]],
  ]
  const map = await openMap(settings)
  await map.setAll([...entries, ['gone', 1]])
  await map.remove('gone')
  await map.stop()
  events.length = 0
  const again = await openMap(settings, map.dir)
  expect(await toArray(again)).toEqual(entries)
  expect([await toArray(again.keys('n = 9007199254740993')), again.stats().indexedQueries, events]).toEqual([
    [1],
    1,
    [],
  ])
})

test('an entry keeps its past, and its time-to-live runs on while the map is down', async () => {
  const clock = new SkippingClock()
  const map = await openMap({ ...HOT, 'time-to-live-seconds': 1000 }, newDir(), { clock })
  await map.set('long', 0, { ttlMs: 0 })
  await map.get('long')
  await map.set('long', 1, { ttlMs: 9_000_000 })
  await map.set('default', 2)
  await map.set('short', 3, { ttlMs: 0 })
  await map.setTtl('short', 100_000)
  const { creationTimeMs, expirationTimeMs } = (await map.getEntryView('long'))!
  await map.stop()
  clock.skip(500_000)
  const again = await openMap({ ...HOT, 'time-to-live-seconds': 1000 }, map.dir, { clock })
  const view = (await again.getEntryView('long'))!
  expect(view).toMatchObject({ creationTimeMs, version: 1, hits: 1 })
  expect(view.expirationTimeMs).toBeLessThanOrEqual(expirationTimeMs!)
  expect(await contents(again)).toEqual({ long: 1, default: 2 })
  clock.skip(500_000)
  expect(await contents(again)).toEqual({ long: 1 })
})

test('a write outlasts the expiry of the entry that it replaces, in the middle of its commit', async () => {
  let aheadMs = 0
  const map = await openMap(HOT, newDir(), { clock: { ...systemClock, nowMs: () => Date.now() + aheadMs } })
  await map.set('a', 'old', { ttlMs: 1_000_000 })
  const writing = map.set('a', 'new')
  aheadMs = 2_000_000
  await writing
  await map.stop()
  expect(await contents(await openMap(HOT, map.dir))).toEqual({ a: 'new' })
})

test('after any steps, a crash leaves what memory had, with a cache far too small', async () => {
  const config = { state: { memory: '64KiB' }, maps: { m: { ...HOT, 'eviction-policy': 'LRU', 'max-size': 40 } } }
  const random = seeded(3)
  let dir = newDir()
  let service = await startService(dir, config)
  for (let round = 0; round < 5; round++) {
    const map = service.map<any, any>('m')
    const key = () => random(80)
    const steps = [
      () => map.set(key(), 'x'.repeat(random(3000))),
      () => map.setAll(Array.from({ length: random(30) }, () => [key(), round])),
      () => map.putIfAbsent(key(), round),
      () => map.remove(key()),
      () => map.evict(key()),
      () => (random(8) > 0 ? map.get(key()) : random(2) ? map.clear() : map.evictAll()),
    ]
    await Promise.all(
      Array.from({ length: 4 }, async () => {
        for (let step = 0; step < 25; step++) await steps[random(steps.length)]()
      }),
    )
    await map.evict('waits for the last evictions')
    const [expected, copy] = [await contents(map), newDir()]
    copyAsIfKilled(dir, copy)
    await service.close()
    dir = copy
    service = await startService(dir, config)
    expect(await contents(service.map('m'))).toEqual(expected)
  }
})

test('without it a map leaves nothing on disk, and forgets what an earlier run kept', async () => {
  const plain = await openMap()
  await plain.set('a', 1)
  expect(existsSync(join(plain.dir, '.maps'))).toBe(false)
  const map = await openMap(HOT)
  await map.set('a', 1)
  await map.stop()
  await (await openMap({}, map.dir)).stop()
  expect(await contents(await openMap(HOT, map.dir))).toEqual({})
})

test('damage is refused, with a way on that suits a map', async () => {
  const settings = { 'hot-restart': { enabled: true, fsync: true } }
  const map = await openMap(settings)
  for (const key of 'abc') await map.set(key, `value ${key}`)
  const copy = newDir()
  copyAsIfKilled(map.dir, copy)
  const journal = join(copy, '.maps/m/journal')
  const path = join(journal, readdirSync(journal).sort().at(-1)!)
  writeFileSync(path, readFileSync(path, 'latin1').replace('value a', 'value z'), 'latin1')
  await expect(openMap(settings, copy)).rejects.toThrow(/is damaged.*from a copy, or delete it/)
})

test('a closed map refuses reads and writes', async () => {
  const map = await openMap(HOT)
  const writing = map.set('a', 1)
  await Promise.all([map.stop(), writing])
  for (const call of [() => map.set('a', 2), () => map.get('a'), () => map.clear()])
    await expect(call()).rejects.toMatchObject({ code: 'STOPPED' })
  expect(await (await openMap(HOT, map.dir)).get('a')).toBe(1)
})

test('SIGKILL loses no write that was acknowledged: with fsync, without, or behind a store', async () => {
  const dir = scratchDir()
  const maps = {
    synced: { 'hot-restart': { enabled: true, fsync: true } },
    unsynced: HOT,
    behind: { 'map-store': { 'class-name': join(dir, 'store.mjs'), 'write-delay-seconds': 3600 } },
  }
  writeFileSync(join(dir, 'store.mjs'), 'export default { load() {}, store() {}, delete() {} }')
  const program = `
    const service = await (await import(${JSON.stringify(LIBRARY)})).start(${JSON.stringify({ state: { dir }, maps })})
    for (const name of ${JSON.stringify(Object.keys(maps))}) {
      (async () => {
        for (let step = 1; ; step++) {
          await service.map(name).setAll([['left', step], ['right', step], [step, 'x'.repeat(200)]])
          console.log(name, step)
        }
      })()
    }`
  const child = spawn(process.execPath, ['--input-type=module', '-e', program], {
    stdio: ['ignore', 'pipe', 'inherit'],
  })
  onTestFinished(() => void child.kill('SIGKILL'))
  const closed = once(child, 'close')
  const acknowledged: Record<string, number> = {}
  for await (const line of createInterface(child.stdout)) {
    const [name, step] = line.split(' ')
    acknowledged[name] = Math.max(acknowledged[name] ?? 0, Number(step))
    if (Object.keys(maps).every((one) => acknowledged[one] >= 30)) child.kill('SIGKILL')
  }
  expect(await closed).toEqual([null, 'SIGKILL'])
  const service = await startService(dir, { maps })
  for (const name of Object.keys(maps)) {
    const { left, right, ...steps } = await contents(service.map(name))
    expect(left).toBeGreaterThanOrEqual(acknowledged[name])
    expect([right, Object.keys(steps).length]).toEqual([left, left])
  }
})
