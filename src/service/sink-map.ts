import { merge } from 'rxjs'
import type { TableShape } from '../changelog/columns.ts'
import type { RowObject } from '../changelog/values.ts'
import type { ParsedConfig } from '../config/schema.ts'
import type { MapConfig } from '../map/config/schema.ts'
import type { FedMap } from '../map/fed/fed-map.ts'
import type { TableFeed } from '../map/feed.ts'
import type { MapEnvironment } from '../map/load.ts'
import type { MapStats } from '../map/map.ts'
import type { Extractor } from '../map/query/attribute.ts'
import type { Where } from '../map/query/predicate.ts'
import type { TableRow } from '../outbox/host.ts'
import type { ScanRange } from '../pipeline/table-reader.ts'
import type { RowSearch, ScanFilter } from '../reading/local-calls.ts'
import type { Pages } from '../reading/merge-pages.ts'
import { UpsinkError } from '../support/errors.ts'
import { encodeKey, type Key } from './key-values.ts'

/** A sink's map, if it has one, and its way of filtering rows either way. The code for both is loaded when it is needed. */
export class SinkMap<Row> implements RowSearch {
  config: MapConfig | undefined
  extractors: ReadonlyMap<string, Extractor> = new Map()
  readonly #name: string
  #map: FedMap<Row> | undefined

  constructor(name: string) {
    this.#name = name
  }

  /** Call it before the sink's first commit. A command that only looks at the state does not fill the map. */
  async open(
    root: ParsedConfig,
    feed: TableFeed,
    environment: MapEnvironment & { readonly isOffline: boolean },
    revive: ((row: RowObject) => Row) | undefined,
  ): Promise<void> {
    const config = root.sinks[this.#name].map
    if (!config) return
    this.config = config
    if (environment.isOffline) {
      const { loadMapExtensions } = await import('../map/load.ts')
      this.extractors = (await loadMapExtensions(config, environment.baseDir)).extractors
      return
    }
    const { FedMap } = await import('../map/fed/fed-map.ts')
    const map = await FedMap.open(config, await this.#withHazelcastLosses(root, feed), environment, revive)
    this.#map = map
    this.extractors = map.extractors
    const nearCache = config['near-cache']
    if (!nearCache || !(feed.isShared || nearCache['cache-local-entries'])) return
    const { nearCached } = await import('../near-cache/near-cached.ts')
    this.#map = await nearCached(map, nearCache, environment, {
      shape: feed.shape,
      encodeKey: (key: Key) => feed.shape() && encodeKey(feed.shape() as TableShape, key, false),
      isLocal: feed.local.covers,
      fetch: (_, encoded) => feed.get(encoded),
      revive: (value) => (revive ? revive(value as RowObject) : (value as Row)),
    })
  }

  async #withHazelcastLosses({ hazelcast }: ParsedConfig, feed: TableFeed): Promise<TableFeed> {
    if (this.config?.engine !== 'hazelcast' || !hazelcast) return feed
    const { Cluster } = await import('../../connectors/hazelcast/cluster.ts')
    return {
      ...feed,
      lostShards$: merge(feed.lostShards$, Cluster.of(hazelcast).lostPartitions$(this.#name)),
    }
  }

  get map(): FedMap<Row> {
    if (this.#map) return this.#map
    throw new UpsinkError('CONFIG', `The sink ${this.#name} has no map. For one, give it the setting map: {}`)
  }

  stats(): MapStats | undefined {
    return this.#map?.stats()
  }

  /** A filter as instances pass it on. One that is not valid is refused here. */
  async textOf(where: Where | undefined): Promise<string | undefined> {
    if (where === undefined) return undefined
    const [{ printWhere }, { toPredicate }] = await Promise.all([
      import('../map/query/print.ts'),
      import('../map/query/where.ts'),
    ])
    return printWhere(toPredicate(where))
  }

  localPages(range: ScanRange, where: string): Pages<TableRow> | undefined {
    return this.#map?.localPages(range, where)
  }

  async scanFilter(range: ScanRange, where: string, shape: TableShape): Promise<ScanFilter> {
    const [{ rowFilter }, { narrowedRange }, { parseWhere }] = await Promise.all([
      import('../map/query/filter.ts'),
      import('../map/query/key-bounds.ts'),
      import('../map/query/parse.ts'),
    ])
    const [predicate, context] = [parseWhere(where), { shape, extractors: this.extractors }]
    return { range: narrowedRange(range, predicate, context), passes: rowFilter(predicate, context) }
  }

  async close(): Promise<void> {
    await this.#map?.close()
  }
}
