import { z } from 'zod'
import { duration } from '../../src/config/units.ts'
import { urls } from '../../src/outbox/config.ts'

const headerName = z
  .string()
  .regex(/^[\w!#$%&'*+.^`|~-]+$/, "expected a header's name")
  .refine(
    (name) => !/^(content-(length|type)|transfer-encoding|idempotency-key)$/i.test(name),
    'upsink sets this header',
  )

const headers = z
  .record(headerName, z.string().regex(/^[\t -~]*$/, 'expected printable ASCII on one line'))
  .optional()
  .describe('Sent with every request, such as Authorization')

export const httpContextSchema = z.strictObject({
  type: z.literal('http').describe('An HTTP service'),
  url: urls(/^https?:$/, 'https://host/path').describe('Where batches are posted, or several endpoints for the lanes'),
  headers,
})

export const httpDestinationSchema = z.strictObject({
  type: z.literal('http').describe('Posts batches as JSON'),
  url: httpContextSchema.shape.url.optional(),
  headers,
  timeout: duration
    .refine((ms) => ms > 0 && ms < 2 ** 31, 'expected more than 0, and under 24d')
    .prefault('30s')
    .describe('How long to wait for an answer before trying again'),
})
