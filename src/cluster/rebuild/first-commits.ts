import { randomUUID } from 'node:crypto'
import { join } from 'node:path'
import { readNetChanges } from '../../changelog/net-changes.ts'
import type { Progress } from '../../outbox/ledger.ts'
import type { DestinationPlan } from '../../outbox/plan.ts'
import { openLedger } from '../../outbox/progress.ts'
import type { Positions } from '../../pipeline/source.ts'
import { Shard } from '../../state/shard.ts'
import type { Changelog } from '../changelog/contracts.ts'
import { firstSummary } from '../changelog/format.ts'
import { Replica } from '../changelog/replica.ts'
import { ChangelogWriter } from '../changelog/writer.ts'
import { placementOf } from '../routing/placement.ts'
import { type LeftRows, type RebuildContext, rebuildDir } from './left-rows.ts'
import { storeLeftRow } from './stored-left-rows.ts'

const COMMIT_BYTES = 2 ** 20

interface ShardStart {
  readonly changelog: Changelog
  readonly positions: Positions
}

/** Begins each shard's changelog with its positions and its part of the left rows, and with ledgers that call for levelling. */
export async function writeFirstCommits(
  sink: RebuildContext,
  starts: readonly ShardStart[],
  plans: readonly DestinationPlan[],
  left: LeftRows | undefined,
  signal: AbortSignal,
): Promise<void> {
  const { name, budget, clock } = sink
  const dir = join(rebuildDir(sink), 'new')
  await Replica.discard(dir)
  const summary = {
    ...firstSummary({ stateId: randomUUID(), isRebuilt: true }, clock.nowMs()),
    left: left && { key: left.key, destinations: left.plans.map((plan) => plan.name) },
  }
  const outlets = await Promise.all(starts.map(({ changelog }) => changelog.fence(signal)))
  const shards: Shard[] = []
  const writers: ChangelogWriter[] = []
  try {
    for (const [i, outlet] of outlets.entries()) {
      const options = { sink: name, dir: join(dir, `${i}`), budget, clock, isReplica: true, syncsCommits: false }
      const shard = await Shard.open(options)
      shards.push(shard)
      writers.push(new ChangelogWriter({ shard, outlet, summary, whenSure: async () => {}, takeRouted: () => [] }))
      shard.lead(writers[i])
    }
    if (left) await spread(sink, left, shards)
    const finish = async (writer: ChangelogWriter, i: number): Promise<void> => {
      const { positions } = starts[i]
      if (Object.keys(positions).length > 0) shards[i].documents.open('positions', positions).changed()
      await shards[i].commit()
      await writer.note(await firstLedgers(name, plans, join(dir, `${i}`, 'outbox')))
    }
    await Promise.all(writers.map(finish))
  } finally {
    await Promise.allSettled(shards.map((shard) => shard.close()))
  }
}

async function spread({ config, name }: RebuildContext, left: LeftRows, shards: readonly Shard[]): Promise<void> {
  const partitioning = config.sinks[name].source['partitioned-by-key']
  const shardOf = placementOf({ shardCount: shards.length, partitioning }, left.key)
  const slots = shards.map((shard) => shard.slot())
  for await (const changes of left.deletes()) {
    for (const change of readNetChanges(changes)) {
      const i = shardOf(change.bytes, change.view, change.keyStart, change.keyEnd)
      shards[i].access(() => storeLeftRow(slots[i], change))
    }
    await Promise.all(shards.map((shard) => shard.unsealedBytes > COMMIT_BYTES && shard.commit()))
    await shards[0].makeRoom()
  }
}

/** A shard that the old state did not have finds no mark that would tell it to level. */
async function firstLedgers(
  sink: string,
  plans: readonly DestinationPlan[],
  dir: string,
): Promise<Record<string, Progress>> {
  const ledgers = plans.map(async (plan): Promise<[string, Progress]> => {
    const { progress } = await openLedger(join(dir, plan.name), { sink, isRebuilt: true }, plan, 0)
    return [plan.name, { ...progress, fill: 'level' }]
  })
  return Object.fromEntries(await Promise.all(ledgers))
}
