import type { Format } from '../changelog/format.ts'
import type { ParsedConfig } from '../config/schema.ts'
import type { Pipeline } from '../pipeline/pipeline.ts'
import type { Source } from '../pipeline/source.ts'
import type { Table } from '../pipeline/table.ts'
import { feedOf } from '../reading/table-feed.ts'
import { LoneShards } from '../service/lone-shards.ts'
import { SharedFeatures } from '../service/shard-features.ts'
import { Sink } from '../service/sink.ts'
import { SinkRunner } from '../service/sink-runner.ts'

/** A replay's table, with whatever follows it. */
export interface ReplayedShard {
  readonly pipeline: Pipeline
  /** Closes the table too. */
  close(): Promise<void>
}

/** Gives the table the segments and the map of a config's sink, as a service does. Closes the table if it fails. */
export async function withFeatures(
  table: Table,
  parts: { readonly source: Source; readonly format: Format },
  { config, name }: { readonly config: ParsedConfig; readonly name: string },
): Promise<ReplayedShard> {
  const { budget, clock } = table.options
  const features = new SharedFeatures(budget, config.state['segment-caches']).for(config.sinks[name])
  const runner = await SinkRunner.open(0, table, { ...parts, plans: [], letterBox: undefined }, features)
  const remote = (): never => {
    throw new Error('a replay has no other instances')
  }
  const sink = new Sink(name, new LoneShards(runner), { schema: undefined, remote })
  try {
    runner.local.release('outbox', Number.POSITIVE_INFINITY)
    const environment = { name, baseDir: config.baseDir, clock, log: table.log, budget, isOffline: false }
    await sink.fed.open(config, feedOf(sink.table, sink.shards), environment, undefined)
    return { pipeline: runner.pipeline, close: () => sink.close() }
  } catch (error) {
    await sink.close()
    throw error
  }
}
