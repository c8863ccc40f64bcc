import { isDeepStrictEqual } from 'node:util'
import { parseRow } from '../../../src/changelog/json-reader.ts'
import { ABSENT, describePosition, keyOf, type Message, payloadOf } from '../../../src/changelog/message.ts'
import type { HeldRow } from '../../../src/outbox/destination.ts'
import { hashBytes, viewOf } from '../../../src/support/bytes.ts'
import { hasCode } from '../../../src/support/errors.ts'
import { type Cluster, ISOLATION } from '../client/cluster.ts'
import { Refusal } from '../client/errors.ts'
import { onceLed } from '../client/retry.ts'
import { type Stretch, scan } from '../reading/scan.ts'
import { committedBatches } from '../records/batch.ts'
import { readMessages } from '../records/record-reader.ts'
import type { OutputFormat } from './output-formats.ts'

const INDEX_BYTES = 32 * 2 ** 20
const ENTRY_OVERHEAD_BYTES = 64
const MOST_SLICE_BITS = 24

/** The keys whose hash ends in these bits. */
interface Slice {
  readonly bits: number
  readonly ending: number
}

/**
 * Lists the table that a topic's committed records make. Each partition is read twice: to find each key's last offset,
 * and for the rows there. One with more keys than fit `indexBytes` is read twice for each slice of them.
 */
export async function* heldRows(
  cluster: Cluster,
  topic: string,
  keyColumns: readonly string[],
  format: OutputFormat,
  indexBytes = INDEX_BYTES,
): AsyncGenerator<HeldRow[]> {
  const partitions = (await cluster.metadata([topic])).topics.get(topic)?.partitions ?? []
  const edges = () => Promise.all([cluster.offsets(partitions, 'start'), cluster.offsets(partitions, 'end')])
  const [starts, ends] = await onceLed(edges, cluster.signal)
  for (const [i, placement] of partitions.entries()) {
    const stretch = { placement, fromOffset: starts[i], toOffset: ends[i], isolationLevel: ISOLATION.readCommitted }
    const slices: Slice[] = [{ bits: 0, ending: 0 }]
    for (let slice = slices.pop(); slice; slice = slices.pop()) {
      const offsets = await lastOffsets(committedMessages(cluster, stretch), slice, slices, indexBytes)
      if (offsets.length === 0) continue
      let next = 0
      for await (const messages of committedMessages(cluster, { ...stretch, fromOffset: offsets[0] })) {
        const rows = messages.flatMap((message) => {
          while (offsets[next] < message.offset) next++
          return offsets[next] === message.offset ? heldRow(message, keyColumns, format) : []
        })
        if (rows.length > 0) yield rows
      }
    }
  }
}

/** In order. When the index is full it keeps half of its slice, and adds the other half to `later`. */
async function lastOffsets(
  pages: AsyncIterable<Message[]>,
  slice: Slice,
  later: Slice[],
  indexBytes: number,
): Promise<Float64Array> {
  const index = new Map<string, number>()
  let { bits } = slice
  let sizeBytes = 0
  const isOurs = (key: Buffer): boolean => (hashBytes(viewOf(key), 0, key.length) & (2 ** bits - 1)) === slice.ending
  const drop = (name: string): void => {
    if (index.delete(name)) sizeBytes -= name.length + ENTRY_OVERHEAD_BYTES
  }
  for await (const messages of pages) {
    for (const message of messages) {
      const key = keyOf(message)
      if (!key || (bits > 0 && !isOurs(key))) continue
      const name = key.toString('latin1')
      if (message.valueStart === ABSENT) {
        drop(name)
        continue
      }
      if (!index.has(name)) sizeBytes += name.length + ENTRY_OVERHEAD_BYTES
      index.set(name, message.offset)
      if (sizeBytes <= indexBytes || bits === MOST_SLICE_BITS) continue
      later.push({ bits: bits + 1, ending: slice.ending + 2 ** bits })
      bits++
      for (const held of index.keys()) if (!isOurs(Buffer.from(held, 'latin1'))) drop(held)
    }
  }
  return Float64Array.from(index.values()).sort()
}

async function* committedMessages(cluster: Cluster, stretch: Stretch): AsyncGenerator<Message[]> {
  for await (const { batches, aborted, fromOffset } of scan(cluster, stretch)) {
    for (const batch of committedBatches(batches, aborted)) yield readMessages(batch, stretch.placement, fromOffset)
  }
}

/** Kafka compares keys as bytes, so no write of ours replaces a record with other key columns, or in another order. */
function requireKeyedBy(keyColumns: readonly string[], key: Buffer, { origin, offset }: Message): void {
  const found = parseRow(key).names()
  if (isDeepStrictEqual(found, keyColumns)) return
  const keys = `is keyed by ${JSON.stringify(found)}, and the sink by ${JSON.stringify(keyColumns)}`
  const advice = `Delete the topic ${origin.topic} or name another, which is then made and filled.`
  throw new Refusal(`${describePosition(origin, offset)} ${keys}. ${advice}`)
}

/** Copies, so that a row which the caller keeps does not keep its whole fetch. */
function heldRow(message: Message, keyColumns: readonly string[], format: OutputFormat): HeldRow[] {
  const [key, value] = [keyOf(message), payloadOf(message)]
  try {
    const row = value && format.rowOf(value)
    if (!key || !row) return []
    requireKeyedBy(keyColumns, key, message)
    return [{ key: Buffer.from(key), row: Buffer.from(row) }]
  } catch (error) {
    if (!hasCode(error, 'BAD_DATA')) throw error
    const cause = `${describePosition(message.origin, message.offset)} is not in this destination's format (${error.message})`
    throw new Refusal(`${cause}. Give the destination a topic of its own.`)
  }
}
