import { z } from 'zod'
import { duration } from '../config/units.ts'

const MOST_SHARDS = 1024

export const clusterSchema = z.strictObject({
  enabled: z.boolean().default(false).describe('Whether the instances that have one kafka.group share the sinks'),
  url: z
    .url({ protocol: /^https?$/, error: 'expected an http or https URL' })
    .refine((url) => !/^\w+:\/\/[^/]*@|[?#]/.test(url), 'expected no credentials, query or fragment')
    .transform((url) => url.replace(/\/+$/, ''))
    .optional()
    .describe("Where the other instances reach this one's server; by default its host and port"),
  shards: z
    .int()
    .min(1)
    .max(MOST_SHARDS)
    .optional()
    .describe("How many parts a sink has, until it is rebuilt; by default as many as its source's partitions"),
  'session-timeout': duration
    .refine((ms) => ms >= 1000 && ms <= 300_000, 'expected 1s to 5m')
    .prefault('10s')
    .describe('How long an instance may be silent before the others take its shards'),
  'replication-factor': z
    .int()
    .min(1)
    .max(32_767)
    .optional()
    .describe('Of new changelog and repartition topics; by default 3, or as many as there are brokers'),
  compression: z
    .enum(['none', 'gzip', 'snappy', 'lz4', 'zstd'])
    .default('none')
    .describe('Of the changelog and repartition topics'),
  'topic-config': z
    .record(z.string().min(1), z.union([z.string(), z.number(), z.boolean()]))
    .refine(
      (given) => !['cleanup.policy', 'retention.ms', 'retention.bytes'].some((name) => name in given),
      'upsink sets the cleanup policy and the retention of its own topics',
    )
    .default({})
    .describe('Further settings of new changelog and repartition topics, such as min.insync.replicas'),
})

export type ClusterSettings = z.output<typeof clusterSchema>
