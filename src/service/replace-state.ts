// Resets and restores. Each gives a sink a state with a new id, as a rebuild does, but one that starts from somewhere.

import { rm } from 'node:fs/promises'
import { join } from 'node:path'
import { findStart, type PartitionStart, type StartPoint } from '../../connectors/kafka/reading/start-point.ts'
import type { BackupEnd } from '../backup/backup-file.ts'
import { unpackBackup } from '../backup/unpack.ts'
import type { ParsedConfig } from '../config/schema.ts'
import { sinkSettings } from '../config/sink-settings.ts'
import { openLedger } from '../outbox/progress.ts'
import type { Positions } from '../pipeline/source.ts'
import { Table } from '../pipeline/table.ts'
import { MemoryBudget } from '../state/memory-budget.ts'
import type { ShardOptions } from '../state/shard.ts'
import { StateFolder } from '../state/state-folder.ts'
import { systemClock } from '../support/clock.ts'
import { hasCode, rebuildAdvice, UpsinkError } from '../support/errors.ts'
import { createLog } from '../support/log.ts'
import { handOverRows } from './hand-over.ts'
import { connectorsFor } from './wiring.ts'

export interface ResetOptions {
  readonly point: StartPoint
  readonly acceptCutSource: boolean
  readonly isDryRun: boolean
}

const log = createLog('warn')

/** Empties a sink, so that its next start is a rebuild from the point. */
export async function resetSink(config: ParsedConfig, sink: string, options: ResetOptions): Promise<PartitionStart[]> {
  const question = { ...options, connection: config.kafka, topics: config.sinks[sink].source.topics, log }
  if (options.isDryRun) return (await findStart(question)).partitions
  const { source, plans } = await connectorsFor(config, sink, log)
  const find = async (): ReturnType<typeof findStart> => {
    const found = await findStart(question)
    // What is left to check is that the sink does not run elsewhere.
    await source.checkRebuild({ acceptCutSource: true }, new AbortController().signal).finally(() => source.close())
    return found
  }
  if (!config.cluster.enabled) return (await replaceState(config, sink, find)).partitions
  const { rebuildAsCluster } = await import('../cluster/rebuild/to-cluster.ts')
  const folder = await openFolder(config)
  try {
    const { partitions, positions } = await find()
    const budget = new MemoryBudget(config.state.memory, 1)
    await rebuildAsCluster(
      { config, name: sink, folder, budget, clock: systemClock, log, signal: undefined },
      plans,
      positions,
    )
    return partitions
  } finally {
    await folder.close()
  }
}

/** Puts a sink back to a backup, so that its next start reads on from there. */
export async function restoreSink(config: ParsedConfig, sink: string, path: string): Promise<BackupEnd> {
  refuseCluster(config, sink)
  const unpack = async ({ dir, budget }: ShardOptions): Promise<{ end: BackupEnd; positions?: undefined }> => ({
    end: await unpackBackup(path, sink, dir, budget.level),
  })
  return (await replaceState(config, sink, unpack)).end
}

function refuseCluster(config: ParsedConfig, sink: string): void {
  if (!config.cluster.enabled) return
  const cause = "A cluster's state lives in Kafka, and an instance that has lost its disk restores itself from there."
  const advice = `To read the source again from its start, stop every instance, and start one with --rebuild ${sink}.`
  throw new UpsinkError('CONFIG', `${cause} ${advice}`)
}

function openFolder({ state }: ParsedConfig): Promise<StateFolder> {
  return StateFolder.open(state.dir).catch((error: unknown) => {
    throw hasCode(error, 'CONFLICT') ? new UpsinkError('CONFLICT', `${error.message} Stop it first.`) : error
  })
}

/** Builds the new state beside the old one, which goes only once the new one is whole and fits the config. */
async function replaceState<Filled extends { readonly positions?: Positions | undefined }>(
  config: ParsedConfig,
  sink: string,
  fill: (shard: ShardOptions) => Promise<Filled>,
): Promise<Filled> {
  const folder = await openFolder(config)
  let dir: string | undefined
  try {
    if (folder.has(sink, 'cluster'))
      throw new UpsinkError('CONFIG', `The state of ${sink} is that of a member of a cluster. ${rebuildAdvice(sink)}`)
    dir = await folder.stageShard(sink, 0)
    const shard = { sink, dir, budget: new MemoryBudget(config.state.memory, 1), clock: systemClock }
    const filled = await fill(shard)
    const table = await Table.open(shard, sinkSettings(config, sink), log)
    await begin(config, table, filled.positions).finally(() => table.shard.close())
    const [old, { plans }] = [{ ...shard, dir: folder.shardDir(sink, 0) }, await connectorsFor(config, sink, log)]
    await handOverRows({ old, newDir: dir, settings: table.settings, plans, log })
    await folder.adoptStagedShard(sink, 0)
    return filled
  } finally {
    if (dir) await rm(dir, { recursive: true, force: true })
    await folder.close()
  }
}

async function begin(config: ParsedConfig, table: Table, positions: Positions | undefined): Promise<void> {
  const { name, options, shard } = table
  // Only a destination that is entered before the first commit is taken to hold the rows of the replaced state.
  for (const plan of (await connectorsFor(config, name, log)).plans)
    await openLedger(join(options.dir, 'outbox', plan.name), { sink: name, isRebuilt: true }, plan, 0)
  table.positions.value = positions ?? table.positions.value
  table.positions.changed()
  await shard.commit()
}
