import { randomUUID } from 'node:crypto'
import { readdir } from 'node:fs/promises'
import { join } from 'node:path'
import { isDeepStrictEqual } from 'node:util'
import { kafkaChangelog } from '../../../connectors/kafka/sharing/changelog.ts'
import { findOldShardTopics, sharedSink } from '../../../connectors/kafka/sharing/setup.ts'
import { sinkSettings } from '../../config/sink-settings.ts'
import { needsHandOver } from '../../outbox/hand-over.ts'
import { Ledger, type Progress } from '../../outbox/ledger.ts'
import type { DestinationPlan } from '../../outbox/plan.ts'
import { openLedger } from '../../outbox/progress.ts'
import { Scratch } from '../../outbox/spool.ts'
import { handOverRows } from '../../service/hand-over.ts'
import type { SinkContext } from '../../service/sink-context.ts'
import type { ShardOptions } from '../../state/shard.ts'
import { UpsinkError } from '../../support/errors.ts'
import { makeFolder } from '../../support/files.ts'
import type { Changelog } from '../changelog/contracts.ts'
import { Replica } from '../changelog/replica.ts'
import { progressOnDisk } from '../moving-ledgers.ts'

export type RebuildContext = Pick<SinkContext, 'config' | 'name' | 'folder' | 'budget' | 'clock' | 'log' | 'signal'>

/** The rows that a replaced state may have left at the destinations that cannot be listed. */
export interface LeftRows {
  readonly key: readonly string[]
  /** The destinations. */
  readonly plans: readonly DestinationPlan[]
  /** Net changes that delete them. A key may come more than once. */
  deletes(): AsyncIterable<Buffer>
}

/** Holds a rebuild's work until the sink's folder is removed. */
export function rebuildDir({ folder, name }: RebuildContext): string {
  return join(folder.path, name, 'rebuild')
}

const NEVER = new AbortController().signal

/**
 * Spools them on this disk, from a lone instance's state or else from the cluster's changelog. The spools last until the
 * sink's folder is removed, so a rebuild that was cut short leaves them to the next.
 */
export async function gatherLeftRows(
  sink: RebuildContext,
  all: readonly DestinationPlan[],
): Promise<LeftRows | undefined> {
  const { config, name, folder, budget, clock, log } = sink
  const plans = all.filter(needsHandOver)
  if (plans.length === 0) return undefined
  const dir = join(rebuildDir(sink), 'left')
  await makeFolder(dir)
  const options = (shardDir: string): ShardOptions => ({ sink: name, dir: shardDir, budget, clock })
  const take = (old: ShardOptions): Promise<void> =>
    handOverRows({ old, newDir: join(dir, randomUUID()), settings: sinkSettings(config, name), plans, log })
  if (folder.has(name, 'lone')) await take(options(folder.shardDir(name, 0)))
  else {
    await eachOldShard(sink, options(join(rebuildDir(sink), 'copy')), take).catch((error: unknown) => {
      if (!(error instanceof UpsinkError) || sink.signal?.aborted) throw error
      const destinations = plans.map((plan) => plan.name)
      log.warn({ cause: error.message, destinations }, 'the old changelog cannot be read, so these may keep stale rows')
    })
  }
  return spooledIn(dir, name, plans)
}

/** Restores one after the other, as a lone instance would have it on its disk. */
async function eachOldShard(
  { config, name, log, signal = NEVER }: RebuildContext,
  copy: ShardOptions,
  use: (shard: ShardOptions) => Promise<void>,
): Promise<void> {
  const shared = sharedSink(config, name, log)
  const topics = await findOldShardTopics(shared, signal)
  for (let index = 0; topics && index < topics.changelog.partitions.length; index++) {
    await Replica.discard(copy.dir)
    await restore(kafkaChangelog(shared, topics, index), copy, signal)
    await use(copy)
  }
}

async function restore(changelog: Changelog, copy: ShardOptions, signal: AbortSignal): Promise<void> {
  const over = new AbortController()
  const either = AbortSignal.any([signal, over.signal])
  const shard = { ...copy, isReplica: true, syncsCommits: false }
  const replica = await Replica.open({ shard, changelog, inTurn: (work) => work(), beforeBulk: async () => {} }, either)
  try {
    await changelog.fence(either)
    await replica.catchUp()
    const summary = replica.bookmark?.summary
    if (!summary) return
    for (const destination of Object.keys(summary.ledgers)) {
      const dir = join(copy.dir, 'outbox', destination)
      await Ledger.open(dir, (await progressOnDisk(replica.shard, summary, destination, dir)) as Progress)
    }
  } finally {
    over.abort()
    await replica.close()
  }
}

async function spooledIn(dir: string, sink: string, plans: readonly DestinationPlan[]): Promise<LeftRows | undefined> {
  const found: { plan: DestinationPlan; dir: string; spool: NonNullable<Progress['inherited']> }[] = []
  for (const part of await readdir(dir)) {
    for (const plan of plans) {
      const ledger = await openLedger(join(dir, part, 'outbox', plan.name), { sink, isRebuilt: true }, plan, 0)
      if (ledger.progress.inherited) found.push({ plan, dir: ledger.dir, spool: ledger.progress.inherited })
    }
  }
  if (found.length === 0) return undefined
  const { key } = found[0].spool
  return {
    key,
    plans: plans.filter((plan) => found.some((one) => one.plan === plan)),
    async *deletes() {
      for (const { plan, dir, spool } of found.filter((one) => isDeepStrictEqual(one.spool.key, key)))
        for await (const { changes } of new Scratch(dir, plan.memoryBytes, NEVER).read(spool)) yield changes
    },
  }
}
