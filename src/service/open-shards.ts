import { sinkSettings } from '../config/sink-settings.ts'
import { Table } from '../pipeline/table.ts'
import { hasCode, rebuildAdvice, UpsinkError } from '../support/errors.ts'
import { LoneShards } from './lone-shards.ts'
import type { Shards } from './shards.ts'
import type { SinkContext } from './sink-context.ts'
import { type SinkParts, SinkRunner } from './sink-runner.ts'

/** A wrong config stops the whole start. State that cannot be used stops only its sink. */
export async function openShards(context: SinkContext): Promise<Shards> {
  const { config, name, folder, log, isRebuilding } = context
  const isShared = config.cluster.enabled
  if (!isRebuilding && folder.has(name, isShared ? 'lone' : 'cluster')) {
    const maker = isShared ? 'a lone instance' : 'a member of a cluster'
    const cause = `The state of ${name} in ${folder.path} is that of ${maker}, and cluster.enabled is now ${isShared}`
    throw new UpsinkError('CONFIG', `${cause}. Put it back, or: ${rebuildAdvice(name)}`)
  }
  const parts = await context.connectors()
  try {
    if (!isShared) return await openLoneShard(context, parts)
    const { openClusterShards } = await import('../cluster/open.ts')
    return await openClusterShards(context, parts.plans)
  } catch (error) {
    if (!(error instanceof UpsinkError) || hasCode(error, 'CONFIG')) throw error
    log.error({ code: error.code }, error.message)
    return new LoneShards(error)
  }
}

async function openLoneShard(context: SinkContext, parts: SinkParts): Promise<Shards> {
  const { config, name, folder, budget, clock, log, features, isRebuilding } = context
  const shard = { sink: name, dir: folder.shardDir(name, 0), budget, clock }
  const settings = sinkSettings(config, name)
  if (isRebuilding && folder.has(name, 'cluster')) {
    await (await import('../cluster/rebuild/to-lone.ts')).rebuildAsLone(context, parts.plans)
  } else if (isRebuilding) {
    const newDir = await folder.stageShard(name, 0)
    await (await import('./hand-over.ts')).handOverRows({ old: shard, newDir, settings, plans: parts.plans, log })
    await folder.adoptStagedShard(name, 0)
  }
  const table = await Table.open(shard, settings, log)
  return new LoneShards(await SinkRunner.open(0, table, parts, features))
}
