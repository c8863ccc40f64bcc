import { byTopic } from './calls.ts'
import { errorOfCode } from './errors.ts'
import type { Link } from './link.ts'
import { describePartition } from './metadata.ts'

const ALL_REPLICAS = -1
const REPLICATION_TIMEOUT_MS = 30_000
const ENVELOPE_BYTES = 300

export interface Outgoing {
  readonly topic: string
  readonly partition: number
  /** One record batch. */
  readonly bytes: Buffer
}

/** Sends at most one batch a partition, and gives each one's error, or undefined where all replicas have it. */
export async function produce(
  link: Link,
  batches: readonly Outgoing[],
  transactionalId: string | undefined,
): Promise<(Error | undefined)[]> {
  const { codes } = await link.request({
    apiName: 'Produce',
    apiKey: 0,
    apiVersion: 7,
    isFlexible: false,
    sizeHintBytes: batches.reduce((sum, { bytes }) => sum + bytes.length + ENVELOPE_BYTES, ENVELOPE_BYTES),
    write(out) {
      out.string(transactionalId).int16(ALL_REPLICAS).int32(REPLICATION_TIMEOUT_MS)
      out.structures(
        byTopic(batches, (batch) => batch),
        ({ topic, partitions }) => {
          out.string(topic).structures(partitions, ({ partition, bytes }) => out.int32(partition).bytes(bytes))
        },
      )
    },
    read(from) {
      const codes = new Map<string, number>()
      from.structures(() => {
        const topic = from.string()
        from.structures(() => {
          codes.set(describePartition({ topic, partition: from.int32() }), from.int16())
          from.skip(24) // base offset, append time and log start
        })
      })
      return { codes, clientSideThrottleTime: from.int32() }
    },
  })
  return batches.map(describePartition).map((name) => {
    const code = codes.get(name) ?? -1
    return code === 0 ? undefined : errorOfCode(code, `Produce for ${name}`)
  })
}
