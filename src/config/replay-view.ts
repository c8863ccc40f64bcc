import type { ConfigView } from './config-file.ts'

type Fields = Record<string, unknown>

/** Nothing connects to these, but the schema asks for them. */
const NO_KAFKA = { brokers: ['unused:1'] }
const NO_TOPICS = ['unused']

function isFields(value: unknown): value is Fields {
  return typeof value === 'object' && value !== null && !Array.isArray(value)
}

function sinkOfReplay(sink: unknown): unknown {
  if (!isFields(sink)) return sink
  const source = isFields(sink.source) ? { ...sink.source, topics: NO_TOPICS } : sink.source
  return { ...sink, source, destinations: undefined }
}

/** A replay connects to no broker or destination, so it needs neither their settings nor their secrets. */
export const REPLAY_VIEW: ConfigView = {
  of(given) {
    if (!isFields(given) || !isFields(given.sinks)) return given
    const sinks = Object.fromEntries(Object.entries(given.sinks).map(([name, sink]) => [name, sinkOfReplay(sink)]))
    const forwarding = isFields(given.forwarding) ? { 'ttl-header': given.forwarding['ttl-header'] } : undefined
    return { ...given, kafka: NO_KAFKA, server: undefined, forwarding, sinks }
  },
  uses: ([section, setting, ofSink, ofSource]) => {
    if (section === 'sinks') return ofSink !== 'destinations' && !(ofSink === 'source' && ofSource === 'topics')
    return section === 'forwarding' ? setting === 'ttl-header' : section !== 'kafka' && section !== 'server'
  },
}
