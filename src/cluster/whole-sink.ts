import type { Observable } from 'rxjs'
import { describePartition } from '../../connectors/kafka/client/metadata.ts'
import { Outage } from '../../connectors/kafka/client/retry.ts'
import { readerOf } from '../../connectors/kafka/sharing/shard-sources.ts'
import type { Partition } from '../changelog/message.ts'
import { abortable, firstOf, until } from '../outbox/waiting.ts'
import type { SinkRunner } from '../service/sink-runner.ts'
import { systemClock } from '../support/clock.ts'
import { UpsinkError } from '../support/errors.ts'
import type { ClusterContext } from './context.ts'
import { MENDED_BY_REOPENING } from './faults.ts'
import { type Report, type ReportedError, reportIn, type ShardReport } from './group/reports.ts'

const LOOK_EVERY_MS = 250

/** Where a sink's shards are, as this instance sees it. */
export interface Whereabouts {
  readonly moved$: Observable<void>
  runner(shard: number): SinkRunner | undefined
  /** The incarnation of the owner, if that is another instance. */
  otherOwner(shard: number): string | undefined
  /** What keeps the shard from running here. */
  failure(shard: number): UpsinkError | undefined
}

/** One thing that every shard has to reach. */
interface Goal {
  here(runner: SinkRunner): Promise<void>
  /** Tells from the group's reports. */
  isMetElsewhere(shard: number, reports: Reports, owner: string): Promise<boolean>
  /** What a shard elsewhere says that keeps it from the goal. */
  obstacle(report: ShardReport): ReportedError | undefined
}

type Reports = ReadonlyMap<string, Report | undefined>
type Edge = 'stable' | 'end'
type End = Partition & { readonly end: number }

/** Waits for all of a sink's shards, wherever they are and however they move meanwhile. */
export class WholeSink {
  readonly #context: ClusterContext
  readonly #shards: Whereabouts
  readonly #signal: AbortSignal
  #reports: Promise<Reports> | undefined

  constructor(context: ClusterContext, shards: Whereabouts, signal: AbortSignal) {
    this.#context = context
    this.#shards = shards
    this.#signal = signal
  }

  /** Each message is first read by one shard, and then its rows are taken in by others. The options are a pipeline's. */
  async caughtUp(options: { readonly isEnding?: boolean; readonly outlastsBadMessages?: boolean }): Promise<void> {
    const { shared, topics, spread } = this.#context
    const watched = (runner: SinkRunner, wait: Promise<void>): Promise<void> =>
      options.isEnding ? runner.unlessStuck(wait) : wait
    const obstacle = ({ error }: ShardReport): ReportedError | undefined =>
      options.outlastsBadMessages ? undefined : error
    await this.#reach({
      here: (runner) => watched(runner, runner.pipeline.caughtUp(options)),
      isMetElsewhere: this.#coverage(shared.topics, 'stable', (partition) =>
        readerOf(shared, partition, spread.shardCount),
      ),
      obstacle,
    })
    if (spread.shardCount === 1) return
    await this.#reach({
      here: (runner) => watched(runner, runner.pipeline.caughtUpWithRouted(options)),
      // What one shard has committed may lie behind another's open transaction.
      isMetElsewhere: this.#coverage([topics.repartition.name], 'end', (partition) => partition),
      obstacle,
    })
  }

  /** Resolves once every destination has what the shards have now. */
  delivered(): Promise<void> {
    const goals = new Map<number, number>()
    return this.#reach({
      here: (runner) => runner.deliveredWherePossible(),
      isMetElsewhere: async (shard, reports, owner) => {
        const report = this.#shardReport(shard, reports)
        // An earlier owner may have had fewer destinations.
        if (report?.by !== owner) return false
        goals.set(shard, goals.get(shard) ?? report.sequence)
        return report.delivered >= (goals.get(shard) as number)
      },
      obstacle: ({ error, destinationError }) => destinationError ?? error,
    })
  }

  async #reach(goal: Goal): Promise<void> {
    const over = new AbortController()
    const signal = AbortSignal.any([this.#signal, over.signal])
    const shards = Array.from({ length: this.#context.spread.shardCount }, (_, shard) => shard)
    await Promise.all(shards.map((shard) => this.#bring(shard, goal, signal))).finally(() => over.abort())
  }

  async #bring(shard: number, goal: Goal, signal: AbortSignal): Promise<void> {
    const shards = this.#shards
    for (;;) {
      const [runner, other, failure] = [shards.runner(shard), shards.otherOwner(shard), shards.failure(shard)]
      if (runner) {
        const outcome = await abortable(goal.here(runner), signal).then(
          () => undefined,
          (error: unknown) => ({ error }),
        )
        if (!outcome) return
        // Only an owner that is sure of itself can tell a fault from having been replaced.
        await this.#context.member.lease.whenHeld(signal)
        if (shards.runner(shard) === runner) throw outcome.error
        continue
      }
      if (failure) throw failure
      if (other !== undefined && (await this.#isMetBy(other, shard, goal))) return
      const hasMoved = (): boolean => shards.runner(shard) !== undefined || shards.failure(shard) !== undefined
      await firstOf(
        signal,
        (over) => until(shards.moved$, hasMoved, over),
        (over) => systemClock.sleep(LOOK_EVERY_MS, over),
      )
    }
  }

  async #isMetBy(owner: string, shard: number, goal: Goal): Promise<boolean> {
    const reports = await this.#fetchReports()
    if (await goal.isMetElsewhere(shard, reports, owner)) return true
    const report = this.#shardReport(shard, reports)
    const obstacle = report?.by === owner ? goal.obstacle(report) : undefined
    if (obstacle && !MENDED_BY_REOPENING.includes(obstacle.code))
      throw new UpsinkError(obstacle.code, `On another instance: ${obstacle.message}`)
    return false
  }

  #shardReport(shard: number, reports: Reports): ShardReport | undefined {
    return reports.get(describePartition({ topic: this.#context.topics.repartition.name, partition: shard }))?.shard
  }

  /** The ends are looked up only once some shard turns out to be elsewhere. */
  #coverage(topics: readonly string[], edge: Edge, shardOf: (partition: number) => number): Goal['isMetElsewhere'] {
    let ends: Promise<End[]> | undefined
    return async (shard, reports) => {
      ends ??= this.#outlast("find the source's end", () => this.#findEnds(topics, edge))
      return (await ends)
        .filter(({ partition }) => shardOf(partition) === shard)
        .every((one) => (reports.get(describePartition(one))?.settled ?? -1) >= one.end)
    }
  }

  async #findEnds(topics: readonly string[], edge: Edge): Promise<End[]> {
    const { cluster } = this.#context.member
    const partitions = await cluster.partitions(topics)
    const missing = topics.find((topic) => !partitions.some((one) => one.topic === topic))
    if (missing) throw new Error(`the topic ${missing} does not exist`)
    const ends = await cluster.offsets(partitions, edge)
    return partitions.map((partition, i) => ({ ...partition, end: ends[i] }))
  }

  /** The shards that ask at one time share a request. */
  #fetchReports(): Promise<Reports> {
    this.#reports ??= this.#outlast("read the group's offsets", () => this.#context.member.session.offsets())
      .then((offsets) => new Map(offsets.map((offset) => [describePartition(offset), reportIn(offset)])))
      .finally(() => {
        this.#reports = undefined
      })
    return this.#reports
  }

  #outlast<T>(doing: string, attempt: () => Promise<T>): Promise<T> {
    return new Outage(doing, this.#context.shared.log).outlast(attempt, this.#signal)
  }
}
