import { randomUUID } from 'node:crypto'
import { routedSource, shardSource } from '../../connectors/kafka/sharing/shard-sources.ts'
import type { Share } from '../outbox/host.ts'
import type { Table } from '../pipeline/table.ts'
import { SinkRunner } from '../service/sink-runner.ts'
import type { ChangelogOutlet } from './changelog/contracts.ts'
import { firstSummary, type Summary, withIdentityOf } from './changelog/format.ts'
import type { Replica } from './changelog/replica.ts'
import { ChangelogWriter } from './changelog/writer.ts'
import type { ShardContext } from './context.ts'
import { Reporter } from './group/reporter.ts'
import { isFilling, ledgersInChangelog } from './moving-ledgers.ts'
import { tableOver } from './open-table.ts'
import { ownerOf } from './routing/placement.ts'
import { growthCheck } from './source-growth.ts'

/** A shard at work on the instance that owns it. */
export interface Owner {
  readonly runner: SinkRunner
  readonly reporter: Reporter
}

/**
 * Takes in the rest of what the last owner committed before the outlet fenced it, and gives a runner that goes on from
 * there. Once `tenure` aborts, nothing more of this owner reaches Kafka or a destination.
 */
export async function takeOver(
  context: ShardContext,
  replica: Replica,
  outlet: ChangelogOutlet,
  tenure: AbortSignal,
): Promise<Owner> {
  const { sink, shared, topics, spread, member, index } = context
  const { letterBox, ...parts } = await sink.connectors()
  const whenSure = (): Promise<void> => member.lease.whenHeld(tenure)
  await replica.catchUp()
  await replica.stopFollowing()

  const { shard } = replica
  const summary = nextEpoch(replica.bookmark?.summary, parts.plans, shard.nowMs())
  shard.identity = withIdentityOf(summary, shard.identity)
  let table: Table | undefined
  const writer = new ChangelogWriter({
    shard,
    outlet,
    summary,
    whenSure,
    takeRouted: () => table?.router?.take() ?? [],
  })
  shard.lead(writer)
  table = tableOver(shard, context)
  await writer.note()

  const share = shareOf(context, table, writer, tenure)
  const reporter = new Reporter(context, table, tenure)
  const runner = await SinkRunner.open(
    index,
    table,
    {
      ...parts,
      letterBox: letterBox && {
        send: (letters, signal) => share.whenSure(signal).then(() => letterBox.send(letters, signal)),
        close: () => letterBox.close(),
      },
      source: shardSource(shared, index, spread.shardCount, (positions) => reporter.offer(positions), {
        checkPartitionCount: growthCheck(context, table),
      }),
      routed: spread.shardCount > 1 ? routedSource(shared, topics.repartition.name, index) : undefined,
      cluster: {
        epoch: summary.epoch,
        share,
        caughtUp: context.firstCaughtUp,
        mayRelease(sequence) {
          if (isFilling(writer)) return false
          writer.release(sequence)
          return true
        },
      },
    },
    sink.features,
  )
  reporter.start(runner)
  return { runner, reporter }
}

/** A destination that is no longer configured is forgotten. */
function nextEpoch(last: Summary | undefined, destinations: readonly { name: string }[], nowMs: number): Summary {
  const summary = last ?? firstSummary({ stateId: randomUUID(), isRebuilt: false }, nowMs)
  const ledgers = Object.entries(summary.ledgers).filter(([name]) => destinations.some((one) => one.name === name))
  return { ...summary, epoch: summary.epoch + 1, ledgers: Object.fromEntries(ledgers) }
}

function shareOf(context: ShardContext, table: Table, writer: ChangelogWriter, tenure: AbortSignal): Share {
  const { sink, spread, member, index } = context
  return {
    ledger: ledgersInChangelog(table.shard, writer),
    async whenSure(signal) {
      if (tenure.aborted || !member.lease.isHeld) await member.lease.whenHeld(AbortSignal.any([signal, tenure]))
    },
    owns: (key) => table.catalog.shape !== undefined && ownerOf(spread, table.catalog.shape, key) === index,
    async *otherRows(signal) {
      for (let other = 0; other < spread.shardCount; other++) if (other !== index) yield* sink.rowsOf(other, signal)
    },
  }
}
