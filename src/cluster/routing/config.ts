import { z } from 'zod'
import type { SourcePartitioning } from './sharding.ts'

const partitioning = z.strictObject({
  partitioner: z
    .enum(['murmur2', 'crc32'])
    .default('murmur2')
    .describe("How the producer hashes keys: murmur2 is the Java client's way, and crc32 is librdkafka's."),
  key: z
    .enum(['json', 'text'])
    .default('json')
    .describe('How message keys are written: json as {"id":7}, with no spaces, or text as the bare value.'),
})

export const partitionedByKeySchema = z
  .union([z.boolean(), partitioning], 'expected true, false, or a partitioner (murmur2, crc32) and a key (json, text)')
  .transform((given): SourcePartitioning | undefined => (given === true ? partitioning.parse({}) : given || undefined))
  .describe(
    "In a cluster: the source's message keys are the sink's key, so rows stay on the shard that reads them. A row that is on another partition than its key calls for is routed as usual.",
  )
