import { byTopic } from './calls.ts'
import { errorOfCode } from './errors.ts'
import type { Link } from './link.ts'
import { describePartition } from './metadata.ts'

const ALL_REPLICAS = -1
const REPLICATION_TIMEOUT_MS = 30_000

export interface Outgoing {
  readonly topic: string
  readonly partition: number
  /** One record batch. */
  readonly bytes: Buffer
}

/** Sends at most one batch a partition, and gives each one's error, or its first offset once all replicas have it. */
export async function produce(
  link: Link,
  batches: readonly Outgoing[],
  transactionalId: string | undefined,
): Promise<(Error | number)[]> {
  const { outcomes } = await link.request({
    apiName: 'Produce',
    apiKey: 0,
    apiVersion: 7,
    isFlexible: false,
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
      const outcomes = new Map<string, { code: number; offset: number }>()
      from.structures(() => {
        const topic = from.string()
        from.structures(() => {
          const name = describePartition({ topic, partition: from.int32() })
          outcomes.set(name, { code: from.int16(), offset: from.int64() })
          from.skip(16) // append time and log start
        })
      })
      return { outcomes, clientSideThrottleTime: from.int32() }
    },
  })
  return batches.map(describePartition).map((name) => {
    const { code, offset } = outcomes.get(name) ?? { code: -1, offset: -1 }
    return code === 0 ? offset : errorOfCode(code, `Produce for ${name}`)
  })
}
