import type { TableShape } from '../../src/changelog/columns.ts'
import { UpsinkError } from '../../src/support/errors.ts'
import { quoteName, type TableName } from './names.ts'
import type { Session } from './sessions.ts'

/** A table's name, and as SQL the names of the table and of upsink's own beside it. */
export interface Place {
  readonly schema: string
  readonly table: string
  readonly qualified: string
  readonly marks: string
  readonly columns: string
  readonly fences: string
}

export interface Column {
  readonly name: string
  /** As SQL, with any length or precision. */
  readonly type: string
  /** What text is cast to. It has no length, since a cast would cut a value short where an assignment refuses it. */
  readonly baseType: string
  /** The catalog's name for the base type or, of an array, for its items: int8, text, jsonb. */
  readonly scalar: string
  readonly isArray: boolean
  readonly isGenerated: boolean
  /** Whether upsink writes it. Other columns are left to their defaults and their owners. */
  readonly isWritten: boolean
  readonly madeAs: string | null
}

export interface Layout {
  readonly columns: readonly Column[]
  /** The columns of each index that ON CONFLICT can use, in its order. */
  readonly uniqueIndexes: readonly (readonly string[])[]
}

export async function findPlace(session: Session, name: TableName, prefix: string): Promise<Place> {
  const table = prefix + name.table
  const [{ schema }] = await session.rows<{ schema: string | null }>(
    `SELECT coalesce($1::text, (SELECT nspname::text FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
       WHERE c.oid = to_regclass($2)), current_schema()::text) AS schema`,
    [name.schema, quoteName(table)],
  )
  if (schema === null) throw new UpsinkError('DESTINATION', 'the search path has no schema to create its table in')
  const within = (relation: string): string => `${quoteName(schema)}.${quoteName(relation)}`
  const books = { marks: within('upsink_marks'), columns: within('upsink_columns'), fences: within('upsink_fences') }
  return { schema, table, qualified: within(table), ...books }
}

const NO_RECORDS = '(SELECT NULL::regclass AS relation, NULL::text AS column_name, NULL::text AS made_as)'

/** Undefined if there is no such table. `hasRecords` says whether upsink_columns exists. */
export async function readLayout(session: Session, place: Place, hasRecords = true): Promise<Layout | undefined> {
  const [layout] = await session.rows<Layout>(
    `SELECT
       (SELECT coalesce(json_agg(json_build_object(
           'name', a.attname, 'type', format_type(a.atttypid, a.atttypmod), 'baseType', format_type(base.oid, -1),
           'scalar', coalesce(item.typname, base.typname), 'isArray', item.oid IS NOT NULL,
           'isGenerated', a.attgenerated <> '', 'isWritten', r.column_name IS NOT NULL, 'madeAs', r.made_as
         ) ORDER BY a.attnum), '[]')
         FROM pg_attribute a
         JOIN pg_type own ON own.oid = a.atttypid
         JOIN pg_type base ON base.oid = CASE own.typtype WHEN 'd' THEN own.typbasetype ELSE own.oid END
         LEFT JOIN pg_type item ON item.oid = base.typelem AND base.typcategory = 'A'
         LEFT JOIN ${hasRecords ? place.columns : NO_RECORDS} r ON r.relation = a.attrelid AND r.column_name = a.attname
         WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped) AS columns,
       (SELECT coalesce(json_agg(ARRAY(SELECT attname FROM pg_attribute
           WHERE attrelid = i.indrelid AND attnum = ANY (i.indkey[0:i.indnkeyatts - 1])
           ORDER BY array_position(i.indkey::smallint[], attnum))), '[]')
         FROM pg_index i WHERE i.indrelid = c.oid AND i.indisunique AND i.indisvalid AND i.indimmediate
           AND i.indpred IS NULL AND i.indexprs IS NULL) AS "uniqueIndexes"
     FROM pg_class c WHERE c.oid = to_regclass($1)`,
    [place.qualified],
  )
  return layout
}

/** Gives that index's columns. */
export function requireUniqueIndex({ uniqueIndexes }: Layout, place: Place, { key }: TableShape): readonly string[] {
  const found = uniqueIndexes.find((index) => index.length === key.length && key.every((name) => index.includes(name)))
  if (found) return found
  const columns = key.map(quoteName).join(', ')
  const cause = `the table ${place.qualified} has no primary key or unique index on exactly the sink's key, ${columns}`
  const anew = "If the sink's key has changed, drop the table or name another, which is then made and filled"
  const index = `CREATE UNIQUE INDEX ON ${place.qualified} (${columns})`
  throw new UpsinkError('DESTINATION', `${cause}. ${anew}. Otherwise add one: ${index}`)
}

/** In the key's order. The table has passed `requireUniqueIndex`. */
export function keyColumns({ columns }: Layout, { key }: Pick<TableShape, 'key'>): Column[] {
  return key.map((name) => columns.find((column) => column.name === name) as Column)
}
