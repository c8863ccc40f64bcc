import type { Cluster } from '../client/cluster.ts'
import { type AbortedTransaction, fetchError, fetchRecords } from '../client/fetch.ts'
import { describePartition, leaderOf, type Placement } from '../client/metadata.ts'
import { type RecordBatch, splitBatches } from '../records/batch.ts'

const FETCH_BYTES = 2 ** 20
const WAIT_MS = 500
/** Longer than brokers let a transaction stay open by default. */
const EMPTY_FETCHES = (16 * 60_000) / WAIT_MS

export interface Stretch {
  readonly placement: Placement
  readonly fromOffset: number
  readonly toOffset: number
  readonly isolationLevel: number
}

export interface ScannedPage {
  readonly fromOffset: number
  readonly batches: readonly RecordBatch[]
  readonly aborted: readonly AbortedTransaction[]
}

/** The batches of a stretch of one partition, a fetch at a time. Under read_committed it waits for open transactions. */
export async function* scan(cluster: Cluster, stretch: Stretch): AsyncGenerator<ScannedPage> {
  const { placement, toOffset, isolationLevel } = stretch
  const limits = { isolationLevel, maxWaitMs: WAIT_MS, maxBytes: FETCH_BYTES }
  const place = describePartition(placement)
  let emptyFetches = 0
  for (let offset = stretch.fromOffset; offset < toOffset; ) {
    const link = await cluster.link(leaderOf(placement), 'scan')
    const [fetched] = await fetchRecords(link, [{ placement, offset, lastEpoch: -1 }], limits)
    if (fetched && fetched.errorCode !== 0) throw fetchError(fetched)
    const batches = fetched ? splitBatches(fetched.records, place) : []
    emptyFetches = batches.length > 0 ? 0 : emptyFetches + 1
    if (emptyFetches === EMPTY_FETCHES) throw new Error(`${place} gives nothing at offset ${offset}`)
    if (batches.length === 0) continue
    yield {
      fromOffset: offset,
      batches: batches.filter(({ baseOffset }) => baseOffset < toOffset),
      aborted: fetched.aborted,
    }
    offset = batches[batches.length - 1].nextOffset
  }
}
