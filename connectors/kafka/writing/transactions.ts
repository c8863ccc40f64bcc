import { UpsinkError } from '../../../src/support/errors.ts'
import { byTopic, type Calls } from '../client/calls.ts'
import type { Cluster } from '../client/cluster.ts'
import { CODE, isBrokerError, RECORD_REFUSED, Refusal } from '../client/errors.ts'
import type { Address } from '../client/framed-socket.ts'
import { describePartition, isOtherTopic, type Placement } from '../client/metadata.ts'
import { type Outage, onceSettled } from '../client/retry.ts'
import type { SealedBatch } from '../records/batch-writer.ts'
import { isAnswer, type Load, type Producer, sendLoads } from './send.ts'

const COORDINATOR_BUSY = [CODE.CONCURRENT_TRANSACTIONS, CODE.COORDINATOR_LOAD_IN_PROGRESS]
const NO_COORDINATOR_YET = [...COORDINATOR_BUSY, CODE.COORDINATOR_NOT_AVAILABLE, CODE.NOT_COORDINATOR]
/** A later epoch has begun, or the brokers have lost track of this one: sequences, producer ids, the transaction's state. */
const EPOCH_IS_OVER = [45, 46, 47, 48, 49, 59, 90]

/** One epoch of a transactional id. */
export class Transactions {
  readonly #cluster: Cluster
  #coordinator: Address
  readonly #producer: Producer
  /** The partitions that have been looked up again after a failure. */
  readonly #moved = new Map<string, Placement>()

  /** Fences the id's earlier writers. When it resolves, their last transaction is committed or aborted in every log. */
  static fence(cluster: Cluster, transactionalId: string, transactionTimeout: number): Promise<Transactions> {
    const attempt = async (): Promise<Transactions> => {
      const coordinator = await cluster.coordinator('transaction', transactionalId)
      const link = await cluster.link(coordinator)
      const fields = { transactionalId, transactionTimeout }
      const { producerId, producerEpoch } = await link.call('InitProducerId', fields, about(transactionalId))
      return new Transactions(cluster, coordinator, {
        transactionalId,
        producerId,
        producerEpoch,
        sequences: new Map(),
        offsets: new WeakMap(),
      })
    }
    return onceSettled(NO_COORDINATOR_YET, attempt, cluster.signal)
  }

  private constructor(cluster: Cluster, coordinator: Address, producer: Producer) {
    this.#cluster = cluster
    this.#coordinator = coordinator
    this.#producer = producer
  }

  /** Writes the loads in one transaction, and resolves once read_committed readers can see them. */
  async commit(loads: readonly Load[]): Promise<void> {
    await this.#begin(placementsOf(loads))
    try {
      await sendLoads(this.#cluster, loads, this.#producer)
    } catch (error) {
      // A batch that arrived after the abort would open a transaction that nobody ends. The next fence aborts safely.
      if (isAnswer(error)) await this.#end(false)
      throw error
    }
    await this.#end(true)
  }

  /**
   * As `commit`, but it rides out outages, which is safe since brokers know each step when it comes again. It rejects
   * with UNAVAILABLE once the epoch is over, and only the next fence then settles whether the transaction counts.
   */
  async commitThroughOutages(loads: readonly Load[], outage: Outage): Promise<void> {
    const step = async (attempt: () => Promise<void>): Promise<{ metOutage: boolean }> => {
      let tries = 0
      await outage.outlast(async () => {
        if (tries++ > 0) await this.#locate(loads)
        await attempt().catch((error: unknown) => Promise.reject(graded(error)))
      }, this.#cluster.signal)
      return { metOutage: tries > 1 }
    }
    const begin = (): Promise<void> => this.#begin(placementsOf(loads))
    await step(begin)
    await step(() => sendLoads(this.#cluster, this.#unacknowledged(loads), this.#producer))
    // See `writeMarkers` for why an end that met an outage is made again.
    while ((await step(() => this.#end(true))).metOutage) await step(begin)
  }

  /**
   * Ends, by an empty transaction, whatever this id has left open in these partitions. That should be nothing. But a
   * coordinator that is killed as it ends a transaction can, on its next start, count it as ended without having written
   * its markers (seen on Kafka 4.4). No timeout ends such a transaction, and read_committed readers stop at it for good.
   */
  async writeMarkers(placements: readonly Placement[], isCommit: boolean): Promise<void> {
    await this.#begin(placements)
    await this.#end(isCommit)
  }

  /** Where a batch of a committed transaction starts. */
  offsetOf(batch: SealedBatch): number {
    return this.#producer.offsets.get(batch) as number
  }

  #unacknowledged(loads: readonly Load[]): Load[] {
    return loads
      .map(({ placement, batches }) => ({
        placement: this.#moved.get(describePartition(placement)) ?? placement,
        batches: batches.filter((batch) => !this.#producer.offsets.has(batch)),
      }))
      .filter(({ batches }) => batches.length > 0)
  }

  async #locate(loads: readonly Load[]): Promise<void> {
    const names = new Set(loads.map(({ placement }) => placement.topic))
    const { topics } = await this.#cluster.metadata([...names])
    for (const { placement } of loads) {
      const now = topics.get(placement.topic)?.partitions[placement.partition]
      if (!now) throw new Error(`${describePartition(placement)} does not exist`)
      if (isOtherTopic(now.topicId, placement.topicId))
        throw new Refusal(`The topic ${now.topic} was deleted and created again.`)
      this.#moved.set(describePartition(now), now)
    }
    this.#coordinator = await this.#cluster.coordinator('transaction', this.#producer.transactionalId)
  }

  async #begin(placements: readonly Placement[]): Promise<void> {
    const topics = byTopic(placements, ({ partition }) => partition)
    await this.#call('AddPartitionsToTxn', { ...this.#producer, topics })
  }

  async #end(isCommit: boolean): Promise<void> {
    const fields = { ...this.#producer, transactionResult: isCommit }
    await this.#call('EndTxn', fields)
    // That answer comes before the markers are written. Asked again, the coordinator is busy until they are.
    await this.#call('EndTxn', fields)
  }

  async #call<Name extends keyof Calls>(name: Name, fields: Calls[Name][0]): Promise<void> {
    const link = await this.#cluster.link(this.#coordinator)
    const attempt = () => link.call(name, fields, about(this.#producer.transactionalId))
    await onceSettled(COORDINATOR_BUSY, attempt, this.#cluster.signal)
  }
}

function placementsOf(loads: readonly Load[]): Placement[] {
  return loads.map(({ placement }) => placement)
}

/** Tells the errors that no further try mends from those of an outage. */
function graded(error: unknown): unknown {
  if (isBrokerError(error, ...EPOCH_IS_OVER)) return new UpsinkError('UNAVAILABLE', `${error.message}.`)
  if (isBrokerError(error, ...RECORD_REFUSED))
    return new Refusal(`${error.message}. Raise the topic's max.message.bytes.`)
  return error
}

function about(transactionalId: string): string {
  return `the transactional id ${transactionalId}`
}
