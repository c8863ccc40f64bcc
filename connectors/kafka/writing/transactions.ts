import { byTopic, type Calls } from '../client/calls.ts'
import type { Cluster } from '../client/cluster.ts'
import { CODE } from '../client/errors.ts'
import type { Address } from '../client/framed-socket.ts'
import { onceSettled } from '../client/retry.ts'
import { isAnswer, type Load, type Producer, sendLoads } from './send.ts'

const COORDINATOR_BUSY = [CODE.CONCURRENT_TRANSACTIONS, CODE.COORDINATOR_LOAD_IN_PROGRESS]
const NO_COORDINATOR_YET = [...COORDINATOR_BUSY, CODE.COORDINATOR_NOT_AVAILABLE, CODE.NOT_COORDINATOR]

/** One epoch of a transactional id. */
export class Transactions {
  readonly #cluster: Cluster
  readonly #coordinator: Address
  readonly #producer: Producer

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
    const topics = byTopic(
      loads.map(({ placement }) => placement),
      ({ partition }) => partition,
    )
    await this.#call('AddPartitionsToTxn', { ...this.#producer, topics })
    try {
      await sendLoads(this.#cluster, loads, this.#producer)
    } catch (error) {
      // A batch that arrived after the abort would open a transaction that nobody ends. The next fence aborts safely.
      if (isAnswer(error)) await this.#end(false)
      throw error
    }
    await this.#end(true)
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

function about(transactionalId: string): string {
  return `the transactional id ${transactionalId}`
}
