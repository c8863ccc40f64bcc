import { byTopic } from './calls.ts'
import { errorOfCode } from './errors.ts'
import type { Link } from './link.ts'
import { describePartition, type Placement } from './metadata.ts'
import { NO_TOPIC_ID, readInt64, type WireReader } from './wire.ts'

const API_KEY = 1
/** Names topics by id, so that it cannot read a re-created one, and reports a log that has diverged. */
const BY_TOPIC_ID = 13
const BY_NAME = 11
const DIVERGING_EPOCH_TAG = 0

export interface Wanted {
  readonly placement: Placement
  readonly offset: number
  /** The leader epoch of the batch before `offset`, or -1. */
  readonly lastEpoch: number
}

export interface AbortedTransaction {
  readonly producerId: number
  readonly firstOffset: number
}

export interface Fetched<Asked = Wanted> {
  readonly wanted: Asked
  readonly errorCode: number
  readonly stableOffset: number
  readonly aborted: readonly AbortedTransaction[]
  /** Record batches; the last may be cut short. */
  readonly records: Buffer
  /** Where the log parts from what was read of it, if that is before the wanted offset. */
  readonly divergedAt: number | undefined
}

export interface FetchLimits {
  readonly isolationLevel: number
  readonly maxWaitMs: number
  /** The first batch comes whole even if it is larger. Partitions are served in their order. */
  readonly maxBytes: number
}

export async function fetchRecords<Asked extends Wanted>(
  link: Link,
  wanted: readonly Asked[],
  { isolationLevel, maxWaitMs, maxBytes }: FetchLimits,
): Promise<Fetched<Asked>[]> {
  const byId = link.speaks(API_KEY, BY_TOPIC_ID) && wanted.every(({ placement }) => placement.topicId !== NO_TOPIC_ID)
  const named = wanted.map((one) => ({ topic: one.placement[byId ? 'topicId' : 'topic'], one }))
  const asked = new Map(named.map(({ topic, one }) => [`${topic}:${one.placement.partition}`, one]))
  const { fetched } = await link.request({
    apiName: 'Fetch',
    apiKey: API_KEY,
    apiVersion: byId ? BY_TOPIC_ID : BY_NAME,
    isFlexible: byId,
    write(out) {
      out.int32(-1).int32(maxWaitMs).int32(1).int32(maxBytes).int8(isolationLevel) // no replica; one byte ends the wait
      out.int32(0).int32(-1) // no fetch session
      out.structures(
        byTopic(named, ({ one }) => one),
        ({ topic, partitions }) => {
          if (byId) out.uuid(topic)
          else out.string(topic)
          out.structures(partitions, ({ placement, offset, lastEpoch }) => {
            out.int32(placement.partition).int32(placement.leaderEpoch).int64(offset)
            if (byId) out.int32(lastEpoch)
            out.int64(-1).int32(maxBytes) // no log start of our own
          })
        },
      )
      out.structures([], () => {}).string('') // no forgotten topics, no rack
    },
    read(from) {
      const clientSideThrottleTime = from.int32()
      const errorCode = from.int16()
      if (errorCode !== 0) throw errorOfCode(errorCode, 'Fetch')
      from.skip(4) // session_id
      const topics = from.structures(() => {
        const topic = byId ? from.uuid() : from.string()
        return from.array(() => {
          const one = asked.get(`${topic}:${from.int32()}`)
          if (!one) throw new Error('Kafka answered Fetch with a partition that was not asked for')
          return readPartition(from, one)
        })
      })
      return { clientSideThrottleTime, fetched: topics.flat() }
    },
  })
  return fetched
}

function readPartition<Asked>(from: WireReader, wanted: Asked): Fetched<Asked> {
  const errorCode = from.int16()
  from.skip(8) // high_watermark
  const stableOffset = from.int64()
  from.skip(8) // log_start_offset
  const aborted = from.structures(() => ({ producerId: from.int64(), firstOffset: from.int64() }))
  from.skip(4) // preferred_read_replica
  const records = from.bytes()
  const diverging = from.tags(DIVERGING_EPOCH_TAG)
  return { wanted, errorCode, stableOffset, aborted, records, divergedAt: diverging && readInt64(diverging, 4) }
}

export function fetchError({ errorCode, wanted }: Fetched): Error {
  return errorOfCode(errorCode, `Fetch for ${describePartition(wanted.placement)}`)
}
