import type { Logger } from 'pino'
import type { ParsedConfig } from '../config/schema.ts'
import { sinkSettings } from '../config/sink-settings.ts'
import { Table } from '../pipeline/table.ts'
import type { MemoryBudget } from '../state/memory-budget.ts'
import type { StateFolder } from '../state/state-folder.ts'
import type { Clock } from '../support/clock.ts'
import { hasCode, UpsinkError } from '../support/errors.ts'
import type { ShardFeatures } from './local-shard.ts'
import { LoneShards } from './lone-shards.ts'
import type { Shards } from './shards.ts'
import { type SinkParts, SinkRunner } from './sink-runner.ts'

/** What the service gives each sink to open its shards with. */
export interface SinkContext {
  readonly config: ParsedConfig
  readonly name: string
  readonly folder: StateFolder
  readonly budget: MemoryBudget
  readonly clock: Clock
  readonly log: Logger
  /** For each `LocalShard`. */
  readonly features: ShardFeatures
  /** Where this instance's server listens, if it has one. */
  readonly url: string | undefined
  /** Whether this start is a rebuild of the sink, which has passed the source's check. */
  readonly isRebuilding: boolean
  /** Makes the sink's connectors anew. */
  connectors(): Promise<SinkParts>
}

/** A wrong config stops the whole start. State that cannot be used stops only its sink. */
export async function openShards(context: SinkContext): Promise<Shards> {
  const { config, name, folder, budget, clock, log, features } = context
  if (context.isRebuilding) await folder.resetShard(name, 0)
  const parts = await context.connectors()
  const shard = { sink: name, dir: folder.shardDir(name, 0), budget, clock }
  try {
    const table = await Table.open(shard, sinkSettings(config, name), log)
    return new LoneShards(await SinkRunner.open(0, table, parts, features))
  } catch (error) {
    if (!(error instanceof UpsinkError) || hasCode(error, 'CONFIG')) throw error
    log.error({ code: error.code }, error.message)
    return new LoneShards(error)
  }
}
