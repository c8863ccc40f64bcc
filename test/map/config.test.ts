import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, it } from 'vitest'
import { loadConfigFile } from '../../src/config/config-file.ts'
import { checkConfig, describeProblem } from '../../src/config/schema.ts'
import { mapNeeds } from '../../src/map/config/needs.ts'
import { loadExtension, loadFunction } from '../../src/map/extensions.ts'
import { limitWarning, mapStoreSettings } from '../../src/map/store/settings.ts'
import { scratchDir } from '../support/scratch.ts'
import { ORDERS } from '../support/services.ts'

/** Every option of Hazelcast 3.12's map, laid out as its YAML has them. */
const FROM_HAZELCAST = `
map:
  default:
    in-memory-format: BINARY
    metadata-policy: CREATE_ON_UPDATE
    statistics-enabled: true
    optimize-queries: true
    cache-deserialized-values: ALWAYS
    backup-count: 1
    async-backup-count: 0
    time-to-live-seconds: 0
    max-idle-seconds: 0
    eviction-policy: NONE
    max-size: { policy: PER_NODE, max-size: 0 }
    eviction-percentage: 25
    min-eviction-check-millis: 100
    merge-policy: { batch-size: 100, class-name: PutIfAbsentMergePolicy }
    read-backup-data: false
    hot-restart: { enabled: false, fsync: false }
    map-store:
      enabled: true
      initial-mode: LAZY
      class-name: org.shop.Store
      write-delay-seconds: 60
      write-batch-size: 1000
      write-coalescing: true
      properties: { jdbc_url: db.example }
    near-cache:
      max-size: 5000
      time-to-live-seconds: 0
      max-idle-seconds: 60
      eviction-policy: LRU
      invalidate-on-change: true
      in-memory-format: BINARY
      cache-local-entries: false
      eviction: { size: 1000, max-size-policy: ENTRY_COUNT, eviction-policy: LFU }
    wan-replication-ref:
      far-site:
        merge-policy: com.hazelcast.map.merge.PassThroughMergePolicy
        filters: [org.shop.Filter, org.shop.Filter2]
        republishing-enabled: false
    indexes:
      name: { ordered: false }
      age: { ordered: true }
    attributes:
      currency: { extractor: org.shop.Currency }
    entry-listeners:
      - { class-name: org.my-shop.Listener, include-value: false, local: false }
    partition-lost-listeners: [org.my-shop.LossListener]
    quorum-ref: threeNodes
`

async function problemsOf(given: any) {
  const result = checkConfig({ kafka: { brokers: ['127.0.0.1:1'] }, ...given })
  return ('problems' in result ? result.problems : await mapNeeds(result.config)).map(describeProblem)
}

it("takes a map's config as Hazelcast has it, and lists what it still needs", async () => {
  const path = join(scratchDir(), 'upsink.yaml')
  writeFileSync(path, FROM_HAZELCAST)
  const needs = (await mapNeeds(await loadConfigFile(path))).map(describeProblem)
  expect(needs).toEqual(
    [
      'attributes.currency.extractor: org.shop.Currency is a Java class; name an ES module',
      'map-store.class-name: org.shop.Store is a Java class',
      'wan-replication-ref.far-site.filters.0: org.shop.Filter is a Java class',
      'wan-replication-ref.far-site.filters.1: org.shop.Filter2 is a Java class',
      'entry-listeners.0.class-name: org.my-shop.Listener is a Java class',
      'partition-lost-listeners.0: org.my-shop.LossListener is a Java class',
      'wan-replication-ref.far-site: needs its target',
      'quorum-ref: needs its rule',
      'partition-lost-listeners: needs engine: hazelcast',
      'quorum-ref: needs engine: hazelcast',
    ].map((need) => expect.stringContaining(`maps.default.${need}`)),
  )
})

it("takes such a block in a sink too, and Hazelcast's way of switching a limit off", async () => {
  const path = join(scratchDir(), 'upsink.yaml')
  const map = { default: { 'eviction-policy': 'NONE', 'max-size': 10 } }
  writeFileSync(path, JSON.stringify({ kafka: { brokers: ['127.0.0.1:1'] }, sinks: { orders: { ...ORDERS, map } } }))
  const config = (await loadConfigFile(path)).sinks.orders.map!
  expect([mapStoreSettings(config).limits, limitWarning('orders', config)]).toEqual([
    [],
    expect.stringMatching(/is off/),
  ])
})

it.each([
  [{ 'optimize-queries': true, 'cache-deserialized-values': 'NEVER' }, 'optimize-queries: true conflicts'],
  [{ 'backup-count': 4, 'async-backup-count': 3 }, 'async-backup-count: with backup-count, at most 6'],
  [{ 'backup-count': 0, 'read-backup-data': true }, 'read-backup-data: there is no backup'],
  [{ 'max-size': 10 }, 'max-size: a limit needs eviction-policy'],
  [{ 'max-size': { policy: 'FREE_NATIVE_MEMORY_SIZE' } }, 'max-size: FREE_NATIVE_MEMORY_SIZE needs in-memory-format'],
  [{ 'eviction-policy': 'LRU', 'max-size': { policy: 'USED_HEAP_PERCENTAGE', 'max-size': 101 } }, 'at most 100'],
  [{ indexes: { 'a..b': {} } }, 'indexes.a..b: expected a path'],
  [{ 'near-cache': { 'max-size': 5 } }, 'near-cache.max-size: a limit needs eviction-policy'],
  [{ 'hot-restart': { fsync: true } }, 'hot-restart: fsync needs enabled'],
  [{ 'merge-policy': 'LatestUpdateMergePolicy' }, 'merge-policy: needs engine: hazelcast'],
  [{ 'backup-count': 2 }, 'backup-count: needs cluster.enabled: true, or engine: hazelcast'],
  [{ 'entry-listeners': [{ 'class-name': {} }] }, 'class-name: an entry listener is a function'],
  [{ attributes: { a: { extractor: 'missing.js' } } }, 'extractor: cannot load the module missing.js'],
  [{ 'map-store': { 'class-name': {}, 'initial-mode': 'EAGER' } }, 'initial-mode: EAGER needs a standalone map'],
])('refuses %j', async (map, problem) => {
  expect(await problemsOf({ sinks: { orders: { ...ORDERS, map } } })).toEqual([expect.stringContaining(problem)])
})

it('takes the options of members in a cluster, and an index with no options', async () => {
  const map = { 'backup-count': 2, 'read-backup-data': true, 'quorum-ref': 'two', indexes: { status: null } }
  const shared = { cluster: { enabled: true }, server: {}, quorum: { two: { 'quorum-size': 2 } } }
  expect(await problemsOf({ ...shared, sinks: { orders: { ...ORDERS, map } } })).toEqual([])
})

it('loads functions, objects and classes from modules beside the config', async () => {
  const dir = scratchDir()
  const code = `export default () => 'plain'
    export class Made { constructor(word = 'made') { this.word = word } extract() { return this.word } }
    export const count = 1`
  writeFileSync(join(dir, 'code.mjs'), code)
  const call = async (name: string, method = 'extract') => (await loadFunction(name, dir, method))()
  expect([await call('code.mjs'), await call('./code.mjs#Made')]).toEqual(['plain', 'made'])
  expect(await loadExtension('./code.mjs#Made', dir, 'given')).toMatchObject({ word: 'given' })
  await expect(call('code.mjs#other')).rejects.toThrow('has no export named other; it exports')
  await expect(call('code.mjs#count')).rejects.toThrow('is no class, object or function')
  await expect(call('code.mjs#Made', 'compare')).rejects.toThrow('with the method compare')
})
