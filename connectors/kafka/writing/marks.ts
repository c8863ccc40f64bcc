// A lane's mark, version 1, is a record in partition 0 of the marks topic, written in the transaction that it describes:
//
//   key    ["GROUP","TOPIC",SHARD,LANE]
//   value  {"v":1,"topicId":"the output topic's id","partitions":its count,"mark":"the outbox's text"}

import type { Message } from '../../../src/changelog/message.ts'
import { keyOf, payloadOf } from '../../../src/changelog/message.ts'
import { type Cluster, ISOLATION } from '../client/cluster.ts'
import { Refusal } from '../client/errors.ts'
import { isOtherTopic, type Placement, type TopicLayout } from '../client/metadata.ts'
import { onceLed } from '../client/retry.ts'
import { scan } from '../reading/scan.ts'
import { readMessages } from '../records/record-reader.ts'
import type { TopicPlan } from './topics.ts'
import type { Transactions } from './transactions.ts'

const VERSION = 1
const FIRST_WINDOW_OFFSETS = 256
const HOUR_MS = 3_600_000

export function marksTopicPlan(name: string, replicationFactor: number | undefined): TopicPlan {
  // Only closed segments are compacted, so small ones keep the search for a mark short.
  const segments = { 'segment.bytes': 64 * 2 ** 20, 'segment.ms': 4 * HOUR_MS, 'delete.retention.ms': HOUR_MS }
  return { name, partitions: 1, replicationFactor, config: { 'cleanup.policy': 'compact', ...segments } }
}

export function encodeMark(mark: string, output: TopicLayout): Buffer {
  return Buffer.from(JSON.stringify({ v: VERSION, topicId: output.id, partitions: output.partitions.length, mark }))
}

/** What the marks topic ends with for one lane. */
interface Tail {
  readonly committed: Message | undefined
  /** Of the last transaction that wrote a mark. */
  readonly outcome: 'commit' | 'abort' | 'open' | undefined
}

/** The lane's last committed mark, unless it describes an earlier topic of this name. */
export async function readMark(
  cluster: Cluster,
  transactions: Transactions,
  marks: Placement,
  key: Buffer,
  output: TopicLayout,
): Promise<string | undefined> {
  let tail = await readTail(cluster, marks, key)
  if (tail.outcome === 'open' || (await hasOpenTransaction(cluster, output))) {
    // The rows go the way that their mark went. A mark that went neither way is aborted, and its batch is sent again.
    await transactions.writeMarkers([marks, ...output.partitions], tail.outcome === 'commit')
    tail = await readTail(cluster, marks, key)
  }
  if (tail.outcome === 'open') throw new Error(`another writer is in a transaction on the mark ${key}`)
  const value = tail.committed && payloadOf(tail.committed)
  if (!value) return undefined
  const stored = parseMark(value)
  if (!stored) {
    const cause = `The mark ${key} in ${marks.topic} was not written by this version of upsink`
    throw new Refusal(`${cause}. Use the version that wrote it, or another marks-topic.`)
  }
  if (isOtherTopic(output.id, stored.topicId)) return undefined
  requireSamePartitions(output, stored.partitions)
  return stored.mark
}

export function requireSamePartitions({ name, partitions }: TopicLayout, count: number): void {
  if (partitions.length === count) return
  const cause = `The topic ${name} had ${count} partitions and now has ${partitions.length}`
  const advice = 'Delete it and create it with the new count; it is then filled again from the table.'
  throw new Refusal(`${cause}, so a key's new records would part from its old ones. ${advice}`)
}

function parseMark(value: Buffer): { topicId: string; partitions: number; mark: string } | undefined {
  try {
    const stored = JSON.parse(value.toString())
    return stored.v === VERSION ? stored : undefined
  } catch {
    return undefined
  }
}

async function hasOpenTransaction(cluster: Cluster, { partitions }: TopicLayout): Promise<boolean> {
  const edges = () => Promise.all([cluster.offsets(partitions, 'stable'), cluster.offsets(partitions, 'end')])
  const [stable, ends] = await onceLed(edges, cluster.signal)
  return ends.some((end, i) => stable[i] < end)
}

/** Searches ever longer tails of the log, since a busy lane's mark is near the end. */
async function readTail(cluster: Cluster, placement: Placement, key: Buffer): Promise<Tail> {
  const edges = () => Promise.all([cluster.offsets([placement], 'start'), cluster.offsets([placement], 'end')])
  const [[start], [end]] = await onceLed(edges, cluster.signal)
  for (let window = FIRST_WINDOW_OFFSETS; ; window *= 8) {
    const fromOffset = Math.max(start, end - window)
    const tail = await searchTail(cluster, placement, key, fromOffset, end)
    if (tail.committed || fromOffset === start) return tail
  }
}

/**
 * Reads uncommitted, and goes by the markers itself: read_committed would stop at any other lane's open transaction,
 * for as long as that one's dead writer takes to time out.
 */
async function searchTail(
  cluster: Cluster,
  placement: Placement,
  key: Buffer,
  fromOffset: number,
  toOffset: number,
): Promise<Tail> {
  const stretch = { placement, fromOffset, toOffset, isolationLevel: ISOLATION.readUncommitted }
  let committed: Message | undefined
  let outcome: Tail['outcome']
  let open: { producerId: number; message: Message } | undefined
  for await (const page of scan(cluster, stretch)) {
    for (const batch of page.batches) {
      if (batch.isControl) {
        if (!batch.marker || open?.producerId !== batch.producerId) continue
        if (batch.marker === 'commit') committed = open.message
        outcome = batch.marker
        open = undefined
        continue
      }
      const message = (await readMessages(batch, placement, 0)).findLast((one) => keyOf(one)?.equals(key))
      if (message && batch.isTransactional) open = { producerId: batch.producerId, message }
      else if (message) committed = message
    }
  }
  return { committed, outcome: open ? 'open' : outcome }
}
