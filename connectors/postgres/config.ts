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

/** The `properties` of a map's store whose `class-name` is postgres. */
export const postgresStoreSchema = z.strictObject({
  url: postgresContextSchema.shape.url,
  schema: postgresDestinationSchema.shape.schema,
  table: identifier
    .optional()
    .describe("The table or schema.table, which is created if need be; by default the map's name"),
  key: z
    .array(identifier)
    .min(1, 'expected at least one column')
    .refine((columns) => new Set(columns).size === columns.length, 'a column is named twice')
    .optional()
    .describe('The key columns of a table whose rows are the values; by default it has the columns key and value'),
})

export type PostgresStoreSettings = z.output<typeof postgresStoreSchema>

export function isPostgresStore(store: { readonly 'class-name': unknown }): boolean {
  return store['class-name'] === 'postgres'
}
