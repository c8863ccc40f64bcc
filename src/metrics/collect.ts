import type { MapStats } from '../map/map.ts'
import type { StandaloneMapStatus } from '../map/standalone/kept-map.ts'
import type { DestinationStatus } from '../outbox/outbox.ts'
import type { LocalShard } from '../service/local-shard.ts'
import type { Service } from '../service/service.ts'
import type { Sink, SinkStatus } from '../service/sink.ts'
import type { SinkRunner } from '../service/sink-runner.ts'
import {
  CACHE_METRICS,
  COUNTER_METRICS,
  DESTINATION_METRICS,
  MAP_METRICS,
  PROCESS_METRICS,
  SEGMENT_CACHE_METRICS,
  SEGMENT_METRICS,
  SINK_METRICS,
} from './catalog.ts'
import { type HistorySizes, SIZE_BOUNDS } from './history-sizes.ts'
import { type Labels, Scrape } from './scrape.ts'
import { COMMIT_BOUNDS_MS } from './shard-watch.ts'

const SINK_STATES: readonly SinkStatus['status'][] = ['catching-up', 'running', 'paused', 'stopped']
const MAP_STATES: readonly StandaloneMapStatus['status'][] = ['loading', 'running', 'stopped']
const DESTINATION_STATES: readonly DestinationStatus['state'][] = [
  'connecting',
  'filling',
  'running',
  'retrying',
  'paused',
  'stopped',
]

/** Reads every figure as it is now. Nothing is kept between scrapes, so the pipeline never works for them. */
export async function collectMetrics(service: Service): Promise<Scrape> {
  const scrape = new Scrape()
  const localsOf = ({ shards }: Sink): LocalShard[] => shards.runners.map(({ local }) => local)
  const surveys = await Promise.all(
    service.sinks.map((sink) => Promise.all(localsOf(sink).map(({ watch }) => watch.historySizes()))),
  )
  scrape.set('upsink_ready', 'Whether /ready answers 200', service.isReady)
  for (const [i, sink] of service.sinks.entries()) {
    const labels = { sink: sink.name }
    addSink(scrape, sink, labels)
    if (!surveys[i].includes(undefined)) addHistorySizes(scrape, surveys[i] as HistorySizes[], labels)
  }
  for (const map of service.maps.values()) addStandaloneMap(scrape, map.status())
  const caches = service.segmentCaches?.stats()
  if (caches) {
    scrape.add(CACHE_METRICS, caches.segmentTree, { cache: 'segment-tree' })
    scrape.add(CACHE_METRICS, caches.blockTree, { cache: 'block-tree' })
    scrape.add(SEGMENT_CACHE_METRICS, caches)
  }
  scrape.add(PROCESS_METRICS, process)
  return scrape
}

function addSink(scrape: Scrape, sink: Sink, labels: Labels): void {
  const status = sink.status()
  scrape.addChoice('upsink_sink_state', "1 for the sink's present state", SINK_STATES, status.status, labels)
  scrape.add(SINK_METRICS, status, labels)
  addMap(scrape, sink.name, sink.fed.stats())
  // A sum over the shards that are here would leap and fall as they move, which no counter may.
  for (const runner of sink.shards.runners)
    addShard(scrape, runner, sink.shards.isShared ? { ...labels, shard: String(runner.local.index) } : labels)
}

function addDestinations(scrape: Scrape, destinations: Record<string, DestinationStatus>, labels: Labels): void {
  for (const [destination, figures] of Object.entries(destinations)) {
    const own = { ...labels, destination }
    scrape.addChoice('upsink_destination_state', '1 for its present state', DESTINATION_STATES, figures.state, own)
    scrape.add(DESTINATION_METRICS, figures, own)
  }
}

function addShard(scrape: Scrape, runner: SinkRunner, labels: Labels): void {
  const { table, watch, segments } = runner.local
  const { counters, destinations } = runner.status()
  scrape.add(COUNTER_METRICS, counters, labels)
  addDestinations(scrape, destinations, labels)
  if (segments) scrape.add(SEGMENT_METRICS, segments.status(), labels)
  const { counts, sumMs } = watch.commitTimes
  const times = { bounds: COMMIT_BOUNDS_MS.map((ms) => ms / 1000), counts, sum: sumMs / 1000 }
  scrape.addHistogram(
    'upsink_commit_latency_seconds',
    'From the sealing of a commit until it is durable',
    times,
    labels,
  )
  scrape.add(CACHE_METRICS, table.shard.cacheStats(), { cache: 'state', ...labels })
}

function addMap(scrape: Scrape, map: string, stats: (MapStats & { readonly nearCache?: MapStats }) | undefined): void {
  if (!stats) return
  scrape.add(MAP_METRICS, stats, { map })
  for (const [cache, held] of Object.entries({ map: stats, near: stats.nearCache })) {
    if (held)
      scrape.add(CACHE_METRICS, { ...held, bytes: held.heapBytes + held.nativeBytes + held.indexBytes }, { cache, map })
  }
}

function addStandaloneMap(scrape: Scrape, status: StandaloneMapStatus): void {
  const labels = { map: status.name }
  scrape.addChoice('upsink_map_state', "1 for a standalone map's present state", MAP_STATES, status.status, labels)
  scrape.set(
    'upsink_map_dead_letters_total',
    'Writes that its store or another site refused',
    status.deadLetters,
    labels,
  )
  addMap(scrape, status.name, status.stats)
  addDestinations(scrape, status.destinations, labels)
}

/** Gauges, since the counts of a histogram may only rise. */
function addHistorySizes(scrape: Scrape, surveys: readonly HistorySizes[], labels: Labels): void {
  const lengths = surveys.map(({ longest, keyCounts }) => longest[0]?.liveRows ?? Math.min(1, keyCounts[0]))
  scrape.set('upsink_history_longest_rows', 'Live rows of the longest key', Math.max(0, ...lengths), labels)
  for (const { keyCounts } of surveys) {
    let keys = 0
    for (const [i, count] of keyCounts.entries()) {
      keys += count
      const bounded = { ...labels, at_most: String(SIZE_BOUNDS[i] ?? '+Inf') }
      scrape.set('upsink_history_size_keys', 'Keys with at most this many live rows', keys, bounded)
    }
  }
}
