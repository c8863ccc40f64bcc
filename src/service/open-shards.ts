import { sinkSettings } from '../config/sink-settings.ts'
import { Table } from '../pipeline/table.ts'
import { hasCode, UpsinkError } from '../support/errors.ts'
import { LoneShards } from './lone-shards.ts'
import type { Shards } from './shards.ts'
import type { SinkContext } from './sink-context.ts'
import { SinkRunner } from './sink-runner.ts'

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
