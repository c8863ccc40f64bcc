import { z } from 'zod'
import { urls } from '../../src/outbox/config.ts'

const identifier = z.string().regex(/^[^\0]+$/, 'expected a name')

export const postgresContextSchema = z.strictObject({
  type: z.literal('postgres').describe('A Postgres database'),
  url: urls(/^postgres(ql)?:$/, 'postgres://user:password@host:5432/database').describe(
    'The database, or several ways in to one database',
  ),
})

export const postgresDestinationSchema = z.strictObject({
  type: z.literal('postgres').describe('Writes to a Postgres table'),
  url: postgresContextSchema.shape.url.optional(),
  schema: identifier.optional().describe("The table's schema; by default it is found on the search path"),
  table: identifier
    .optional()
    .describe("The table or schema.table, which is created if need be; by default the sink's name"),
})
