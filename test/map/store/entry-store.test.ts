import { setImmediate } from 'node:timers/promises'
import { getHeapStatistics } from 'node:v8'
import fc from 'fast-check'
import { expect, it, onTestFinished } from 'vitest'
import { parseValue } from '../../../src/changelog/values.ts'
import { nearCacheSchema } from '../../../src/map/config/near-cache.ts'
import { mapSchema } from '../../../src/map/config/schema.ts'
import { ANY_KEY, decodeKey, encodeAnyKey, idOf, keyOfId } from '../../../src/map/keys.ts'
import { EntryStore } from '../../../src/map/store/entry-store.ts'
import { mapStoreSettings, nearCacheSettings, type StoreSettings } from '../../../src/map/store/settings.ts'
import { VirtualClock } from '../../../src/testing/virtual-clock.ts'
import { SEEDED } from '../../changelog/json-arbitraries.ts'
import { logInto } from '../../support/tables.ts'

const MIB = 2 ** 20
const id = (key: number) => idOf(encodeAnyKey(key))
const keyOf = (entry: { id: string }) => decodeKey(ANY_KEY, keyOfId(entry.id)) as number

function storeOf(settings: StoreSettings) {
  const clock = new VirtualClock(1_000_000)
  const [dropped, logs]: any[][] = [[], []]
  const onDrop = (entry: any, cause: string) => dropped.push(`${cause} ${keyOf(entry)}`)
  const host = { clock, log: logInto(logs), shape: () => ANY_KEY, onDrop, nativeLimitBytes: 4 * MIB }
  const store = new EntryStore(settings, host)
  onTestFinished(() => store.clear())
  const put = (key: number, value: unknown = key, options = {}) =>
    store.put(id(key), Buffer.from(JSON.stringify(value)), options)
  const pass = async (durationMs: number) => {
    clock.moveTo(clock.nowMs() + durationMs)
    await setImmediate()
  }
  return { store, clock, dropped, logs, put, pass, keys: () => [...store.entries()].map(keyOf) }
}

function open(options: any) {
  return storeOf(mapStoreSettings(mapSchema.parse(options), options['map-eviction-policy-class-name']))
}

const limited = (policy: string, size: number, more = {}) => ({
  'eviction-policy': 'LRU',
  'max-size': { policy, 'max-size': size },
  ...more,
})

const RANKINGS = {
  LRU: (a: any, b: any) => a.usedAt - b.usedAt,
  LFU: (a: any, b: any) => a.hits - b.hits || a.usedAt - b.usedAt,
  custom: (a: any, b: any) => b.hits - a.hits || a.value - b.value || a.key - b.key,
}

it.each(['LRU', 'LFU', 'custom'] as const)('evicts by %s exactly as a sorted list would', (policy) => {
  const steps = fc.array(fc.tuple(fc.constantFrom('put', 'put', 'use', 'remove'), fc.nat(14), fc.nat(9)), {
    size: 'large',
  })
  const formats = fc.constantFrom('BINARY', 'OBJECT', 'NATIVE')
  fc.assert(
    fc.property(steps, fc.constantFrom(0, 25, 100), formats, (steps, percentage, format) => {
      const { store, put, keys } = open({
        ...(policy === 'custom'
          ? { 'map-eviction-policy-class-name': RANKINGS.custom }
          : { 'eviction-policy': policy }),
        ...{ 'max-size': 7, 'eviction-percentage': percentage, 'in-memory-format': format },
      })
      const model = new Map<number, any>()
      for (const [usedAt, [op, key, value]] of steps.entries()) {
        const held = model.get(key)
        if (op === 'remove') expect(store.remove(id(key))).toBe(model.delete(key))
        else if (op === 'use') {
          const entry = store.use(id(key))
          expect(entry && store.valueOf(entry)).toBe(held?.value)
          if (held) model.set(key, { ...held, usedAt, hits: held.hits + 1 })
        } else {
          put(key, value)
          model.set(key, { key, value, usedAt, hits: held?.hits ?? 0 })
          const others = [...model.values()].filter((other) => other.key !== key).sort(RANKINGS[policy])
          const count = model.size > 7 ? Math.max(1, (8 * percentage) / 100) : 0
          for (const victim of others.slice(0, count)) model.delete(victim.key)
        }
      }
      expect(keys()).toEqual([...model.keys()])
      for (const key of keys()) store.remove(id(key))
      expect(store.stats()).toMatchObject({ entries: 0, heapBytes: 0, nativeBytes: 0 })
    }),
    { ...SEEDED, numRuns: 60 },
  )
})

it('falls back on LRU when the comparator throws', () => {
  const comparator = () => {
    throw new Error('no')
  }
  const { put, keys, logs } = open({ 'map-eviction-policy-class-name': comparator, 'max-size': 2 })
  for (const key of [1, 2, 3, 4]) put(key)
  expect([keys(), logs[0].msg]).toEqual([[3, 4], 'the eviction comparator failed: no'])
})

it('limits each partition', () => {
  const { store, put } = open(limited('PER_PARTITION', 2))
  for (let key = 0; key < 6000; key++) put(key)
  expect(store.size).toBe(2 * 271)
})

const HEAP_BYTES = getHeapStatistics().heap_size_limit

it.each([
  ['USED_HEAP_SIZE', 1, 'heapBytes', MIB],
  ['USED_HEAP_PERCENTAGE', 1, 'heapBytes', HEAP_BYTES / 100],
  ['USED_NATIVE_MEMORY_SIZE', 1, 'nativeBytes', MIB],
  ['USED_NATIVE_MEMORY_PERCENTAGE', 50, 'nativeBytes', 2 * MIB],
  ['FREE_NATIVE_MEMORY_SIZE', 1, 'nativeBytes', 3 * MIB],
  ['FREE_NATIVE_MEMORY_PERCENTAGE', 75, 'nativeBytes', MIB],
] as const)('keeps to %s', (policy, size, measure, limitBytes) => {
  const format = measure === 'nativeBytes' ? 'NATIVE' : 'BINARY'
  const { store } = open(limited(policy, size, { 'in-memory-format': format, 'eviction-percentage': 0 }))
  const value = Buffer.from(`"${'x'.repeat(limitBytes / 10.5)}"`)
  for (let key = 0; key < 14; key++) store.put(id(key), value)
  expect(store.size).toBe(10)
  expect(store.stats()[measure]).toBeLessThanOrEqual(limitBytes)
  store.put(id(99), Buffer.from(`"${'x'.repeat(limitBytes + 1)}"`))
  expect([...store.entries()].map(keyOf)).toEqual([99])
})

it.each([
  ['FREE_HEAP_SIZE', 1, 20],
  ['FREE_HEAP_SIZE', 2_000_000, 1],
  ['FREE_HEAP_PERCENTAGE', 1, 20],
  ['FREE_HEAP_PERCENTAGE', 100, 1],
])('keeps to a %s of %i', async (policy, size, left) => {
  const { store, put, pass } = open(limited(policy, size))
  for (let key = 0; key < 20; key++) put(key)
  await pass(100)
  expect([store.size, store.peek(id(19)) !== undefined]).toEqual([left, true])
})

it('checks its size no more often than it is told to, and at last unasked', async () => {
  const { put, pass, keys } = open(limited('PER_NODE', 2, { 'min-eviction-check-millis': 500 }))
  for (const key of [1, 2, 3, 4]) put(key)
  await pass(499)
  expect(keys()).toEqual([1, 2, 3, 4])
  await pass(1)
  expect(keys()).toEqual([3, 4])
})

it('expires by time-to-live and by idleness, unasked', async () => {
  const { store, clock, put, pass, dropped } = open({ 'time-to-live-seconds': 10, 'max-idle-seconds': 4 })
  for (const key of [1, 2, 3]) put(key)
  put(4, 4, { ttlMs: 0, maxIdleMs: 0 })
  put(5, 5, { ttlMs: 1000 })
  for (let round = 0; round < 4; round++) {
    await pass(3000)
    store.peek(id(1))
    store.use(id(2))
    put(3)
  }
  expect(dropped).toEqual(['expired 5', 'expired 1', 'expired 2'])
  await pass(4000)
  expect([dropped.at(-1), store.size, clock.nextDueMs]).toEqual(['expired 3', 1, Number.POSITIVE_INFINITY])
})

it('gives nothing that has expired, though the timer is late', () => {
  const { store, clock, put } = open({ 'time-to-live-seconds': 1 })
  store.setAlias(put(1), 1)
  put(2)
  put(3)
  clock.moveTo(clock.nowMs() + 1000)
  expect([store.useAlias(1), store.use(id(2)), store.size]).toEqual([undefined, undefined, 0])
})

it('keeps facts and counts, unless told not to', async () => {
  for (const isOn of [true, false]) {
    const { store, put, pass } = open({ 'statistics-enabled': isOn })
    put(1)
    await pass(5)
    const entry = put(1, 2, { ttlMs: 100 })
    await pass(5)
    store.use(id(1))
    store.use(id(2))
    const times = { creationTimeMs: 1_000_000, lastUpdateTimeMs: 1_000_005, lastAccessTimeMs: 1_000_010 }
    expect(store.factsOf(entry)).toMatchObject({ version: 1, ttlMs: 100, expirationTimeMs: 1_000_105 })
    expect(store.factsOf(entry)).toMatchObject(isOn ? { hits: 1, ...times } : { hits: undefined })
    expect(store.stats()).toMatchObject(isOn ? { hits: 1, misses: 1, puts: 2 } : { hits: 0, misses: 0, puts: 0 })
  }
})

it.each([
  [{}, false, true],
  [{ 'cache-deserialized-values': 'NEVER' }, false, false],
  [{ 'cache-deserialized-values': 'ALWAYS' }, true, true],
  [{ 'optimize-queries': true }, true, true],
  [{ 'in-memory-format': 'OBJECT' }, true, true],
  [{ 'in-memory-format': 'NATIVE' }, false, false],
])('under %j keeps parsed values as it should, and safe from their readers', (options, afterGet, afterIndex) => {
  const { store, put } = open(options)
  const entry = put(1, { list: [1] })
  const kept = [false, true, true].map((isByIndex) => {
    const value: any = store.valueOf(entry, isByIndex)
    expect(value).toEqual({ list: [1] })
    Reflect.set(value.list, 0, 2)
    return entry.parsed !== undefined
  })
  expect(kept).toEqual([afterGet, afterIndex, afterIndex])
})

it.each(['CREATE_ON_UPDATE', 'OFF'])('reads values exactly with the metadata policy %s', (policy) => {
  const { store } = open({ 'metadata-policy': policy, 'cache-deserialized-values': 'ALWAYS' })
  const number = fc.stringMatching(/^-?(0|[1-9]\d{0,18})(\.\d{1,18})?([eE]-?\d{1,3})?$/)
  fc.assert(
    fc.property(number, fc.constantFrom('#', '[#]', '{"__proto__": {"é":#}}', '[0,\n#]'), (number, frame) => {
      const json = Buffer.from(frame.replace('#', number))
      const entry = store.put('key', json)
      expect(entry.isPlain === undefined).toBe(policy === 'OFF')
      expect([store.valueOf(entry), store.jsonOf(entry)]).toEqual([parseValue(json), json])
    }),
    { ...SEEDED, numRuns: 400 },
  )
})

it.each(['BINARY', 'NATIVE'])('keeps a %s near cache that has no size within 64 MiB', (format) => {
  const { put, keys } = storeOf(nearCacheSettings(nearCacheSchema.parse({ 'in-memory-format': format })))
  for (let key = 0; key < 70; key++) put(key, 'x'.repeat(MIB))
  expect([keys()[0], keys().length]).toEqual([7, 63])
})

it("holds both of a near cache's limits, under the policy of its eviction", () => {
  const config = { 'max-size': 2, 'eviction-policy': 'LRU', eviction: { size: 5, 'eviction-policy': 'LFU' } }
  const { store, put, keys } = storeOf(nearCacheSettings(nearCacheSchema.parse(config)))
  put(1)
  store.use(id(1))
  put(2)
  put(3)
  expect(keys()).toEqual([1, 3])
})
