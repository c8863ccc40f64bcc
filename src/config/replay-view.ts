import type { ConfigView } from './config-file.ts'
import { isFields, loneMap, mapValues, NO_KAFKA, OF_THE_PROCESS, without, withoutRegistry } from './offline-view.ts'

const NO_TOPICS = ['unused']
const UNUSED_SECTIONS = [...OF_THE_PROCESS, 'wan-replication']
/** A map's destinations, which a replay leaves alone as it does the sink's. */
const MAP_OUTLETS = ['map-store', 'wan-replication-ref', 'tombstone-ttl']

/** What a command that works on one sink connects to. It needs the settings and the secrets of nothing else. */
export interface Connections {
  readonly kafka?: boolean
  readonly registry?: boolean
}

export function replayView({ kafka = false, registry = false }: Connections = {}): ConfigView {
  const sinkOf = (sink: unknown): unknown => {
    if (!isFields(sink) || !isFields(sink.source)) return sink
    const source = { ...sink.source, ...(!kafka && { topics: NO_TOPICS }) }
    const map = isFields(sink.map) ? without(loneMap(sink.map), MAP_OUTLETS) : sink.map
    return { ...sink, source: registry ? source : withoutRegistry(source), map, destinations: undefined }
  }
  return {
    of(given) {
      if (!isFields(given) || !isFields(given.sinks)) return given
      return {
        ...without(given, UNUSED_SECTIONS),
        kafka: kafka ? given.kafka : NO_KAFKA,
        forwarding: isFields(given.forwarding) ? { 'ttl-header': given.forwarding['ttl-header'] } : undefined,
        sinks: mapValues(given.sinks, sinkOf),
      }
    },
    uses([section, setting, ofSink, inner]) {
      if (section === 'kafka') return kafka
      if (section === 'forwarding') return setting === 'ttl-header'
      if (section !== 'sinks') return !UNUSED_SECTIONS.includes(section)
      if (ofSink === 'map') return !MAP_OUTLETS.includes(inner)
      if (ofSink !== 'source') return ofSink !== 'destinations'
      return inner === 'topics' ? kafka : inner !== 'registry' || registry
    },
  }
}
