import { z } from 'zod'
import { duration, plainName } from '../../src/config/units.ts'
import { tlsFilesSchema } from '../tls-config.ts'

const text = z.string().min(1, 'expected some text')

const member = z.string().refine((address) => {
  const port = Number(/^(?:\[[0-9a-f:.]+\]|[^\s:/,@[\]]+):(\d+)$/i.exec(address)?.[1])
  return port > 0 && port < 65_536
}, 'expected one address as host:port, such as localhost:5701')

const connection = {
  members: z.array(member).min(1, 'expected at least one member').describe('Addresses to find the cluster through'),
  'cluster-name': text.default('dev').describe("The members' cluster-name"),
  timeout: duration
    .refine((ms) => ms >= 1000 && ms <= 3_600_000, 'expected from 1s to 1h')
    .prefault('15s')
    .describe('How long the cluster may be silent or out of reach before a call fails'),
  tls: z
    .union([z.boolean(), tlsFilesSchema], 'expected true, false, or the TLS settings')
    .optional()
    .describe('true for TLS with the usual authorities, or the files to use; the members need Hazelcast Enterprise'),
  credentials: z
    .strictObject({ username: text.describe('The user to sign in as'), password: text.describe("The user's password") })
    .optional()
    .describe('For members that run Hazelcast Enterprise with security on'),
}

/** The top-level `hazelcast`: the cluster of every map with `engine: hazelcast`. */
export const hazelcastSchema = z.strictObject({
  ...connection,
  edition: z
    .enum(['community', 'enterprise'])
    .default('community')
    .describe('What the members run; NATIVE and hot-restart need enterprise'),
})

export const hazelcastContextSchema = z.strictObject({
  type: z.literal('hazelcast').describe('A Hazelcast cluster'),
  ...connection,
})

export const hazelcastDestinationSchema = z.strictObject({
  type: z.literal('hazelcast').describe('Writes to a Hazelcast map'),
  map: plainName.optional().describe("The map; by default the sink's name"),
  evicts: z
    .boolean()
    .default(false)
    .describe("Whether the members evict or expire the map's entries, so that a missing row is no sign of a loss"),
})

export type HazelcastConnection = z.output<z.ZodObject<typeof connection>>
export type HazelcastSettings = z.output<typeof hazelcastSchema>
