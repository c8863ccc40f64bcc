import { z } from 'zod'
import { duration, plainName, size } from '../config/units.ts'
import { MOST_LANES } from './plan.ts'

/** Node's timers cannot wait for much longer. */
const delay = duration.refine((ms) => ms <= 24 * 3_600_000, 'expected at most 24h')
const someBytes = size.refine((bytes) => bytes > 0, 'expected more than 0')

export const placement = z.enum(['per-member', 'per-jvm'])

const retry = z.strictObject({
  base: delay
    .refine((ms) => ms > 0, 'expected more than 0')
    .optional()
    .describe('The pause after the first failure; 100ms by default'),
  multiplier: z.number().min(1).optional().describe('How much longer each further pause is; 2 by default'),
  max: delay
    .refine((ms) => ms > 0, 'expected more than 0')
    .optional()
    .describe('The longest pause; by default 10s, or base if that is longer'),
  jitter: z.number().min(0).max(1).optional().describe('The share of a pause that chance may take off; 0.2 by default'),
})

const window = z.strictObject({
  count: z.int().min(1).optional().describe('The most changes in one batch'),
  bytes: someBytes.optional().describe('The size at which a batch is full'),
  linger: delay.optional().describe('How long a change may wait for its batch to fill; 0 by default'),
})

const ttl = z
  .strictObject({
    default: z
      .union([z.literal(-1), duration], 'expected a duration with its unit, such as 10m, or -1 for none')
      .default(-1)
      .describe('How long a change whose message names no time-to-live may wait; -1 for no limit'),
    override: z.boolean().default(false).describe("Whether the default also replaces a message's own time-to-live"),
  })
  .describe('When undelivered changes expire; by default only if their message says so')

/** What every destination takes beside its own options, and what a group can set for all of its destinations. */
export const forwardingOptions = {
  context: plainName.optional().describe('The remote context that gives the address and credentials'),
  'error-handling': plainName.optional().describe('The error handling that says what becomes of expired changes'),
  prefix: z.string().optional().describe('Goes before the name of the topic or table'),
  qos: z
    .enum(['exactly-once', 'at-least-once', 'at-most-once'])
    .optional()
    .describe('The quality of service; by default the best that the destination can give'),
  retry: retry
    .refine((given) => (given.base ?? 0) <= (given.max ?? Number.POSITIVE_INFINITY), 'base is longer than max')
    .optional()
    .describe('The pauses between attempts in an outage'),
  window: window.optional().describe('The limits of a batch'),
  ttl: ttl.optional(),
  'unit-of-order': z
    .array(z.string())
    .min(1, 'expected at least one key column')
    .optional()
    .describe('The key columns whose value keeps to one lane; by default the whole key'),
  lanes: z
    .int()
    .min(1)
    .max(MOST_LANES)
    .optional()
    .describe('How many batches are sent at once; by default one for each endpoint'),
  routing: z
    .enum(['hash', 'path-service'])
    .optional()
    .describe('How units find their lane: by hash, the default, or by a stored assignment that moves as few as it can'),
  placement: placement.optional().describe('Lanes go to every endpoint (per-member, the default) or to one a host'),
  quota: someBytes.optional().describe('The disk that the backlog may take; 8GiB by default'),
}

export type ForwardingOptions = z.output<z.ZodObject<typeof forwardingOptions>>

export const expiryPolicy = z.enum(['discard', 'log', 'redirect', 'always-forward'])

/** One URL or a list of them. Gives a list. */
export function urls(protocol: RegExp, example: string): z.ZodType<string[], string | string[]> {
  const isUrl = (url: unknown): boolean =>
    typeof url === 'string' && URL.canParse(url) && protocol.test(new URL(url).protocol)
  return z
    .custom<string | string[]>(
      (given) => (Array.isArray(given) ? given.length > 0 && given.every(isUrl) : isUrl(given)),
      `expected a URL such as ${example}, or a list of them`,
    )
    .transform((given) => [...new Set([given].flat())])
}
