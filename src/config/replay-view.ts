import type { ConfigView } from './config-file.ts'
import { isFields, loneMap, mapValues, NO_KAFKA, OF_THE_PROCESS, without, withoutRegistry } from './offline-view.ts'

const NO_TOPICS = ['unused']
/** A config that is given only for its connection need have no sink. */
const NO_SINKS = { unused: { source: { topics: NO_TOPICS, format: 'upsert-json' } } }
const UNUSED_SECTIONS = [...OF_THE_PROCESS, 'wan-replication']
/** A map's destinations, which a replay leaves alone as it does the sink's. */
const MAP_OUTLETS = ['map-store', 'wan-replication-ref', 'tombstone-ttl']

/** What a command that works on one sink connects to. It needs the settings and the secrets of nothing else. */
export interface Connections {
  /** `connection` is for topics that the command names itself. */
  readonly kafka?: boolean | 'connection'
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
      if (!isFields(given)) return given
      const sinks = given.sinks ?? (kafka === 'connection' ? NO_SINKS : undefined)
      if (!isFields(sinks)) return given
      return {
        ...without(given, UNUSED_SECTIONS),
        kafka: kafka ? given.kafka : NO_KAFKA,
        forwarding: isFields(given.forwarding) ? { 'ttl-header': given.forwarding['ttl-header'] } : undefined,
        sinks: mapValues(sinks, sinkOf),
      }
    },
    uses([section, setting, ofSink, inner]) {
      if (section === 'kafka') return Boolean(kafka)
      if (section === 'forwarding') return setting === 'ttl-header'
      if (section !== 'sinks') return !UNUSED_SECTIONS.includes(section)
      if (ofSink === 'map') return !MAP_OUTLETS.includes(inner)
      if (ofSink !== 'source') return ofSink !== 'destinations'
      return inner === 'topics' ? Boolean(kafka) : inner !== 'registry' || registry
    },
  }
}
