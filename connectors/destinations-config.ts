import { z } from 'zod'
import { plainName } from '../src/config/units.ts'
import { expiryPolicy, forwardingOptions, placement } from '../src/outbox/config.ts'
import type { MapConnectorOptions, MapOutlets } from './destinations-of-maps.ts'
import { customDestinationSchema, functionDestinationSchema, observerDestinationSchema } from './function/config.ts'
import { type HazelcastConnection, hazelcastContextSchema, hazelcastDestinationSchema } from './hazelcast/config.ts'
import type { FedSettings } from './hazelcast/fed-map.ts'
import { httpContextSchema, httpDestinationSchema } from './http/config.ts'
import { type KafkaConnection, kafkaConnectionSchema, kafkaDestinationSchema, topicName } from './kafka/config.ts'
import { postgresContextSchema, postgresDestinationSchema } from './postgres/config.ts'
import type { WanTarget } from './upsink/config.ts'

export { checkForwarding } from './destinations-check.ts'

/** Any connector's own options, with these beside them. */
function connectorWith<Shape extends z.ZodRawShape>(shape: Shape) {
  const topic = topicName
    .optional()
    .describe("The output topic, which is created if need be; by default the sink's name")
  return z.discriminatedUnion('type', [
    z.strictObject({ ...shape, ...kafkaDestinationSchema.shape, topic }),
    z.strictObject({ ...shape, ...postgresDestinationSchema.shape }),
    z.strictObject({ ...shape, ...hazelcastDestinationSchema.shape }),
    z.strictObject({ ...shape, ...httpDestinationSchema.shape }),
    z.strictObject({ ...shape, ...functionDestinationSchema.shape }),
    z.strictObject({ ...shape, ...observerDestinationSchema.shape }),
    z.strictObject({ ...shape, ...customDestinationSchema.shape }),
  ])
}

export const destinationSchema = connectorWith(forwardingOptions)
const redirectSchema = connectorWith({ context: forwardingOptions.context })

const contextSchema = z.discriminatedUnion('type', [
  z.strictObject({ type: z.literal('kafka').describe('A Kafka cluster'), ...kafkaConnectionSchema.shape }),
  postgresContextSchema,
  hazelcastContextSchema,
  httpContextSchema,
])

const errorHandlingSchema = z
  .strictObject({
    'on-expiry': expiryPolicy.describe('What becomes of a change whose time-to-live has run out'),
    'redirect-to': redirectSchema.optional().describe('Where redirect sends it; by default to the dead letters'),
  })
  .refine(
    (given) => !given['redirect-to'] || given['on-expiry'] === 'redirect',
    'redirect-to needs on-expiry: redirect',
  )

const groupSchema = z.strictObject({
  ...forwardingOptions,
  placement: placement.optional().describe("Overrides the global placement and its destinations' own"),
  sinks: z.array(plainName).optional().describe('The sinks that get its destinations; by default all'),
  destinations: z.record(plainName, destinationSchema).describe('Each sink gets one of each'),
})

export const forwardingSchema = z.strictObject({
  contexts: z.record(plainName, contextSchema).optional().describe('Addresses and credentials, by name'),
  'error-handling': z.record(plainName, errorHandlingSchema).optional().describe('Expiry policies, by name'),
  groups: z.record(plainName, groupSchema).optional().describe('Destinations that many sinks have, and their options'),
  placement: placement.optional().describe("Overrides every destination's placement"),
  'ttl-header': z
    .string()
    .min(1, "expected a header's name")
    .optional()
    .describe("The Kafka header that holds a message's time-to-live, as milliseconds in decimal"),
})

export type DestinationOptions = z.output<typeof destinationSchema>
export type ConnectorOptions = z.output<typeof redirectSchema>
export type AnyConnectorOptions = ConnectorOptions | MapConnectorOptions
export type ContextOptions = z.output<typeof contextSchema>
export type ForwardingSettings = z.output<typeof forwardingSchema>

/** The part of the parsed config that destinations depend on. */
export interface ForwardingRoot {
  readonly state?: { readonly memory?: number } | undefined
  readonly kafka?: (KafkaConnection & { readonly group: string }) | undefined
  readonly hazelcast?: HazelcastConnection | undefined
  readonly forwarding?: ForwardingSettings | undefined
  readonly sinks: Readonly<Record<string, ForwardingSink>>
  readonly maps?: Readonly<Record<string, MapOutlets>> | undefined
  readonly 'wan-replication'?: Readonly<Record<string, WanTarget>> | undefined
  /** What the paths of modules are relative to. */
  readonly baseDir?: string | undefined
}

interface ForwardingSink {
  readonly source: { readonly topics?: readonly string[] | undefined }
  readonly key?: readonly string[] | undefined
  readonly 'on-error'?: 'stop' | 'dead-letter' | undefined
  readonly map?: (MapOutlets & Partial<FedSettings>) | undefined
  readonly destinations?: Readonly<Record<string, DestinationOptions>> | undefined
}
