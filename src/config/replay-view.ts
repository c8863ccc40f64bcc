import type { ConfigView } from './config-file.ts'
import { type Fields, isFields, NO_KAFKA, withoutRegistry } from './offline-view.ts'

const NO_TOPICS = ['unused']
/** All else concerns other processes and other tables. */
const SECTIONS = ['state', 'log', 'forwarding', 'sinks']

/** What a command that works on one sink connects to. It needs the settings and the secrets of nothing else. */
export interface Connections {
  readonly kafka?: boolean
  readonly registry?: boolean
}

export function replayView({ kafka = false, registry = false }: Connections = {}): ConfigView {
  const sinkOf = (sink: unknown): unknown => {
    if (!isFields(sink) || !isFields(sink.source)) return sink
    const source = { ...sink.source, ...(!kafka && { topics: NO_TOPICS }) }
    return { ...sink, source: registry ? source : withoutRegistry(source), destinations: undefined }
  }
  return {
    of(given) {
      if (!isFields(given) || !isFields(given.sinks)) return given
      const sinks: Fields = Object.fromEntries(Object.entries(given.sinks).map(([name, sink]) => [name, sinkOf(sink)]))
      const forwarding = isFields(given.forwarding) ? { 'ttl-header': given.forwarding['ttl-header'] } : undefined
      const unused = { server: undefined, cluster: undefined, coordination: undefined, maps: undefined }
      return { ...given, ...unused, kafka: kafka ? given.kafka : NO_KAFKA, forwarding, sinks }
    },
    uses([section, setting, ofSink, ofSource]) {
      if (section === 'kafka') return kafka
      if (section === 'forwarding') return setting === 'ttl-header'
      if (section !== 'sinks') return SECTIONS.includes(section)
      if (ofSink !== 'source') return ofSink !== 'destinations'
      return ofSource === 'topics' ? kafka : ofSource !== 'registry' || registry
    },
  }
}
