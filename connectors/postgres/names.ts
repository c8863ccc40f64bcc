/** Postgres cuts a longer name short without a word, so that two names could become one. */
const MOST_NAME_BYTES = 63

/** Why Postgres cannot take this as the name of a schema, table or column. */
export function nameProblem(name: string): string | undefined {
  if (name === '' || /[\0\p{Surrogate}]/u.test(name)) return `Postgres cannot take ${JSON.stringify(name)} as a name`
  if (Buffer.byteLength(name) <= MOST_NAME_BYTES) return undefined
  return `the name ${JSON.stringify(name)} is longer than the ${MOST_NAME_BYTES} bytes that Postgres allows`
}

export interface TableName {
  /** Undefined if the search path decides. */
  readonly schema: string | undefined
  readonly table: string
}

/** `table` may be given as schema.table. With `schema` beside it, or as a sink's name, a dot is only a letter. */
export function tableNameOf({ schema, table }: Partial<TableName>, sink: string): TableName {
  const parts = schema === undefined ? /^([^.]+)\.([^.]+)$/.exec(table ?? '') : null
  return parts ? { schema: parts[1], table: parts[2] } : { schema, table: table ?? sink }
}

export function quoteName(name: string): string {
  return `"${name.replaceAll('"', '""')}"`
}

/** One spelling for a database's place, without the credentials or the options, which may be secret. */
export function databaseAddress(url: string): string {
  const { hostname, port, pathname, searchParams, username } = new URL(url)
  const database = pathname.length > 1 ? pathname : `/${username}`
  return `postgres://${searchParams.get('host') ?? hostname}:${searchParams.get('port') ?? (port || 5432)}${database}`
}
