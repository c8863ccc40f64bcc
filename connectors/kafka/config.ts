import { z } from 'zod'
import { duration } from '../../src/config/units.ts'
import { tlsFilesSchema } from '../tls-config.ts'

const text = z.string().min(1, 'expected some text')

export const topicName = z
  .string()
  .regex(/^(?!\.\.?$)[A-Za-z0-9._-]{1,249}$/, 'expected a topic name: up to 249 letters, digits, ".", "_" or "-"')

const broker = z.string().refine((address) => {
  const port = Number(/^(?:\[[0-9a-f:.]+\]|[^\s:/,@[\]]+):(\d+)$/i.exec(address)?.[1])
  return port > 0 && port < 65_536
}, 'expected one address as host:port, such as localhost:9092')

const passwordSasl = z.strictObject({
  mechanism: z.enum(['PLAIN', 'SCRAM-SHA-256', 'SCRAM-SHA-512']).describe('The SASL mechanism'),
  username: text.describe('The user to sign in as'),
  password: text.describe("The user's password"),
})

/** Called for each new connection and each re-authentication, so it should keep a token for as long as that is good. */
export type TokenProvider = () => string | Promise<string>

const oauthSasl = z
  .strictObject({
    mechanism: z.literal('OAUTHBEARER').describe('The SASL mechanism'),
    token: z
      .custom<string | TokenProvider>(
        (given) => typeof given === 'function' || (typeof given === 'string' && given !== ''),
        'expected a token or, in the library, a function that gives one',
      )
      .optional()
      .describe('A bearer token or, in the library, a function that gives one'),
    'token-url': z
      .url({ protocol: /^https?$/, error: 'expected an http or https URL' })
      .refine((url) => !/^\w+:\/\/[^/]*@/.test(url), 'give the credentials as client-id and client-secret')
      .optional()
      .describe('An OAuth 2 token endpoint, asked with the client credentials grant'),
    'client-id': text.optional().describe("The client's name at the token endpoint"),
    'client-secret': text.optional().describe("The client's secret at the token endpoint"),
    scope: text.optional().describe('The scope to ask the token endpoint for'),
    extensions: z
      .record(z.string().regex(/^(?!auth$)[A-Za-z]+$/), z.string().regex(/^[ -~]+$/, 'expected printable ASCII'))
      .optional()
      .describe('SASL extensions, such as logicalCluster'),
  })
  .refine((given) => (given.token === undefined) !== (given['token-url'] === undefined), 'give token or token-url')
  .refine(
    (given) => !given['token-url'] || (given['client-id'] && given['client-secret']),
    'token-url needs client-id and client-secret',
  )
  .refine(
    (given) => given['token-url'] || !(given['client-id'] || given['client-secret'] || given.scope),
    'client-id, client-secret and scope need token-url',
  )

export const kafkaConnectionSchema = z.strictObject({
  brokers: z.array(broker).min(1, 'expected at least one broker').describe('Addresses to find the cluster through'),
  'client-id': text.max(200).default('upsink').describe("The name in the brokers' logs and quotas"),
  tls: z
    .union([z.boolean(), tlsFilesSchema], 'expected true, false, or the TLS settings')
    .optional()
    .describe('true for TLS with the usual authorities, or the files to use'),
  sasl: z
    .discriminatedUnion('mechanism', [passwordSasl, oauthSasl])
    .optional()
    .describe('How to sign in: PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER'),
})

export type KafkaConnection = z.output<typeof kafkaConnectionSchema>
export type OauthSettings = z.output<typeof oauthSasl>

export const kafkaDestinationSchema = z.strictObject({
  type: z.literal('kafka').describe('Writes to a Kafka topic'),
  topic: topicName.describe('The output topic, which is created if need be'),
  format: z
    .enum(['upsert-json', 'debezium-json', 'changelog-json'])
    .default('upsert-json')
    .describe('How changes are written'),
  partitions: z.int().min(1).max(100_000).optional().describe("Of a new topic; by default the cluster's own default"),
  'replication-factor': z
    .int()
    .min(1)
    .max(32_767)
    .optional()
    .describe("Of a new topic and a new marks topic; by default the cluster's own default"),
  'topic-config': z
    .record(text, z.union([z.string(), z.number(), z.boolean()]))
    .default({})
    .describe('Further settings of a new topic, such as max.message.bytes'),
  compression: z.enum(['none', 'gzip', 'snappy', 'lz4', 'zstd']).default('none').describe('Of the record batches'),
  'marks-topic': topicName.default('upsink.marks').describe('The compacted topic that says how far the output is'),
  'transaction-timeout': duration
    .refine((ms) => ms >= 1000 && ms < 2 ** 31, 'expected at least 1s, and under 24d')
    .prefault('1m')
    .describe('How long a transaction that a dead writer left open can hold up readers'),
})

export type KafkaDestinationOptions = z.output<typeof kafkaDestinationSchema>
