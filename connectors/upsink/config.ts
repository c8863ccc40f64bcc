import { z } from 'zod'
import { plainName } from '../../src/config/units.ts'
import { forwardingOptions } from '../../src/outbox/config.ts'
import { httpDestinationSchema } from '../http/config.ts'

function isPlainUrl(text: string): boolean {
  if (!URL.canParse(text)) return false
  const { protocol, username, password, search, hash } = new URL(text)
  return /^https?:$/.test(protocol) && username + password + search + hash === ''
}

const wanTargetSchema = z.strictObject({
  url: z
    .string()
    .refine(isPlainUrl, 'expected a URL such as https://host:7878, with no credentials or query')
    .describe("The other upsink's server"),
  token: z
    .string()
    .regex(/^[!-~]+$/, 'expected printable ASCII, with no spaces')
    .optional()
    .describe('Its server.token'),
  'ca-file': z.string().min(1).optional().describe("PEM file of the authorities to trust, in place of Node's own"),
  timeout: httpDestinationSchema.shape.timeout,
  'sender-name': plainName
    .optional()
    .describe("What the target knows this service's sinks by; by default their Kafka brokers and group"),
  retry: forwardingOptions.retry,
  window: forwardingOptions.window,
  quota: forwardingOptions.quota,
  'on-error': z
    .enum(['stop', 'dead-letter'])
    .optional()
    .describe("What an entry that the target rejects does; by default stop, or the sink's on-error"),
})

/** The top-level `wan-replication`: other sites, by the names that maps refer to them by. */
export const wanTargetsSchema = z.record(plainName, wanTargetSchema)

export type WanTarget = z.output<typeof wanTargetSchema>
