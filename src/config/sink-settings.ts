import type { SinkSettings } from '../pipeline/table.ts'
import type { ParsedConfig } from './schema.ts'

export function sinkSettings(config: ParsedConfig, name: string): SinkSettings {
  const sink = config.sinks[name]
  return {
    key: sink.key,
    match: sink.match,
    columns: sink.columns,
    strategy: sink.strategy,
    ttlMs: sink.ttl,
    tables: sink.source.tables,
    operators: sink.operators,
    schema: sink.schema,
    onError: sink['on-error'],
    floodCount: sink['dead-letters'].flood,
    ttlHeader: config.forwarding?.['ttl-header'],
  }
}
