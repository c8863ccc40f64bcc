import { sinkSettings } from '../config/sink-settings.ts'
import { Table } from '../pipeline/table.ts'
import type { Shard } from '../state/shard.ts'
import type { ShardContext } from './context.ts'

export function tableOver(shard: Shard, { sink, spread, index, options, log }: ShardContext): Table {
  const settings = { ...sinkSettings(sink.config, sink.name), sharding: { ...spread, shard: index } }
  return Table.over(shard, options, settings, log)
}
