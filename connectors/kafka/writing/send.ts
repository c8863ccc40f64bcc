import { groupBy } from '../client/calls.ts'
import type { Cluster } from '../client/cluster.ts'
import { BrokerError, isBrokerError, Refusal } from '../client/errors.ts'
import type { Address } from '../client/framed-socket.ts'
import { describeAddress } from '../client/link.ts'
import { describePartition, leaderOf, type Placement } from '../client/metadata.ts'
import { produce } from '../client/produce.ts'
import { NOT_LED, onceLed } from '../client/retry.ts'
import { type SealedBatch, stamp } from '../records/batch-writer.ts'

const REQUEST_BYTES = 4 * 2 ** 20

/** One partition's batches, in order. */
export interface Load {
  readonly placement: Placement
  readonly batches: readonly SealedBatch[]
}

/** A transactional id with the producer id and epoch that it was given, and each partition's next sequence. */
export interface Producer {
  readonly transactionalId: string
  readonly producerId: string
  readonly producerEpoch: number
  readonly sequences: Map<string, number>
  /** The first offset of each batch that has been acknowledged. */
  readonly offsets: WeakMap<SealedBatch, number>
}

/**
 * Sends each broker its batches, and looks at the outcome of each. No request is still under way when it ends.
 * It rejects with a BrokerError or a Refusal only if every request was answered.
 */
export async function sendLoads(cluster: Cluster, loads: readonly Load[], producer?: Producer): Promise<void> {
  const byBroker = groupBy(loads, ({ placement }) => describeAddress(leaderOf(placement)))
  const sends = Array.from(byBroker.values(), (led) => sendTo(cluster, leaderOf(led[0].placement), led, producer))
  const failures = (await Promise.allSettled(sends)).flatMap((sent) =>
    sent.status === 'rejected' ? [sent.reason] : [],
  )
  if (failures.length > 0) throw failures.find((failure) => !isAnswer(failure)) ?? failures[0]
}

export function isAnswer(error: unknown): boolean {
  return error instanceof BrokerError || error instanceof Refusal
}

async function sendTo(cluster: Cluster, leader: Address, loads: readonly Load[], producer?: Producer): Promise<void> {
  const link = await cluster.link(leader)
  let queues = loads.map(({ placement, batches }) => ({ placement, batches: [...batches] }))
  const sendRound = async (): Promise<void> => {
    let roomBytes = REQUEST_BYTES
    const round = queues.filter(({ batches }) => {
      const fits = roomBytes > 0
      roomBytes -= batches[0].bytes.length
      return fits
    })
    const outgoing = round.map(({ placement, batches }) => {
      const sequence = producer?.sequences.get(describePartition(placement)) ?? 0
      const author = producer && { ...producer, producerId: BigInt(producer.producerId), sequence }
      return { ...placement, bytes: stamp(batches[0], author) }
    })
    const outcomes = await produce(link, outgoing, producer?.transactionalId)
    for (const [i, { placement, batches }] of round.entries()) {
      const offset = outcomes[i]
      if (offset instanceof Error) continue
      producer?.offsets.set(batches[0], offset)
      const name = describePartition(placement)
      producer?.sequences.set(name, ((producer.sequences.get(name) ?? 0) + batches[0].count) % 2 ** 31)
      batches.shift()
    }
    queues = queues.filter(({ batches }) => batches.length > 0)
    const errors = outcomes.filter((outcome) => outcome instanceof Error)
    const failure = errors.find((error) => !isBrokerError(error, ...NOT_LED)) ?? errors[0]
    if (failure) throw failure
  }
  while (queues.length > 0) await onceLed(sendRound, cluster.signal)
}
