import { setTimeout as sleep } from 'node:timers/promises'
import { merge } from 'rxjs'
import { briefly } from '../../../connectors/kafka/client/retry.ts'
import type { StoredOffset } from '../../../connectors/kafka/reading/group-session.ts'
import { listPositions, positionOf } from '../../../connectors/kafka/reading/positions.ts'
import { WAIT_MS } from '../../materializer/waiting-retractions.ts'
import type { Positions } from '../../pipeline/source.ts'
import type { Table } from '../../pipeline/table.ts'
import type { SinkRunner } from '../../service/sink-runner.ts'
import { messageOf } from '../../support/errors.ts'
import type { ShardContext } from '../context.ts'
import { encodeReport, type ReportedError, type ShardReport } from './reports.ts'

const EVERY_MS = 500
/** Brokers take 4096 characters of metadata by default. */
const LONGEST_ERROR = 600

/** Positions whose messages may still be held, or wait. */
interface Candidate {
  readonly positions: Positions
  isSettled(): boolean
}

/** Keeps the consumer group told of one shard, for as long as there is news. */
export class Reporter {
  readonly #context: ShardContext
  readonly #table: Table
  readonly #tenure: AbortSignal
  #runner: SinkRunner | undefined
  #committed: Positions
  #settled: Positions = {}
  #candidate: Candidate | undefined
  #sent = ''
  #isRunning = false

  constructor(context: ShardContext, table: Table, tenure: AbortSignal) {
    this.#context = context
    this.#table = table
    this.#tenure = tenure
    this.#committed = table.positions.value
  }

  start(runner: SinkRunner): void {
    this.#runner = runner
    merge(runner.error$, this.#table.shard.log.durable$).subscribe(() => this.#wake())
  }

  offer(committed: Positions): void {
    this.#committed = committed
    this.#wake()
  }

  /** The last word, once the runner is closed. */
  async flush(): Promise<void> {
    if (this.#runner && !this.#tenure.aborted) await briefly(this.#send(this.#runner))
  }

  #wake(): void {
    if (this.#runner && !this.#isRunning) void this.#run(this.#runner)
  }

  async #run(runner: SinkRunner): Promise<void> {
    this.#isRunning = true
    for (let isDone = false; !isDone && !this.#tenure.aborted; ) {
      await sleep(EVERY_MS, undefined, { signal: this.#tenure }).catch(() => undefined)
      try {
        this.#tenure.throwIfAborted()
        await this.#settle().catch(() => undefined)
        const hadNews = await this.#send(runner)
        const { sequence, delivered, error } = this.#shardReport(runner)
        isDone = !hadNews && (error !== undefined || (this.#settled === this.#committed && delivered >= sequence))
      } catch (error) {
        this.#context.log.debug({ cause: messageOf(error) }, 'cannot copy positions to the consumer group')
      }
    }
    this.#isRunning = false
  }

  async #settle(): Promise<void> {
    const { normalizer, materializer, shard } = this.#table
    if (!this.#candidate) {
      const [areHeldGone, dueByMs] = [normalizer.held.mark(), shard.nowMs() + WAIT_MS.updateBefore]
      const isSettled = (): boolean => areHeldGone() && !materializer.waiting.hasAnyDueBy(dueByMs)
      this.#candidate = { positions: this.#committed, isSettled }
    }
    if (!this.#candidate.isSettled()) return
    // The end of a wait counts once it is durable. A shard that is behind commits soon enough by itself.
    if (this.#runner?.pipeline.lag === 0) await shard.commit()
    this.#settled = this.#candidate.positions
    this.#candidate = undefined
  }

  /** Gives whether there was news. */
  async #send(runner: SinkRunner): Promise<boolean> {
    const { shared, topics, index, member } = this.#context
    const own = { topic: topics.repartition.name, partition: index }
    const offsets = [...listPositions(this.#committed, shared.topics), own].map((one): StoredOffset => {
      const settled = positionOf(this.#settled, one)?.offset ?? -1
      const shard = one === own ? this.#shardReport(runner) : undefined
      const metadata = encodeReport({ changelog: topics.changelog.id, settled, shard })
      return {
        topic: one.topic,
        partition: one.partition,
        offset: positionOf(this.#committed, one)?.offset ?? 0,
        metadata,
      }
    })
    const text = JSON.stringify(offsets)
    if (text === this.#sent) return false
    await member.session.commit(offsets)
    this.#sent = text
    return true
  }

  #shardReport(runner: SinkRunner): ShardReport {
    const sequence = this.#table.shard.log.durable$.value
    const stopped = Object.values(runner.status().destinations).find(({ state }) => state === 'stopped')?.lastError
    return {
      by: this.#context.incarnation,
      sequence,
      delivered: runner.deliveredSequence,
      error: shortened(runner.error$.value),
      destinationError: stopped && shortened({ code: 'DESTINATION', message: stopped.message }),
    }
  }
}

function shortened(error: ReportedError | undefined): ReportedError | undefined {
  return error && { code: error.code, message: error.message.slice(0, LONGEST_ERROR) }
}
