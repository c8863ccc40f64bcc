/** Postgres cuts a longer name short without a word, so that two names could become one. */
const MOST_NAME_BYTES = 63

/** Why Postgres cannot take this as the name of a schema, table or column. */
export function nameProblem(name: string): string | undefined {
  if (name === '' || /[\0\p{Surrogate}]/u.test(name)) return `Postgres cannot take ${JSON.stringify(name)} as a name`
  if (Buffer.byteLength(name) <= MOST_NAME_BYTES) return undefined
  return `the name ${JSON.stringify(name)} is longer than the ${MOST_NAME_BYTES} bytes that Postgres allows`
}
