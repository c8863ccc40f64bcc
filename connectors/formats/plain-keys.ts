import { isObject, parseFields } from './guess.ts'

/** The columns of a message's key, if it is a JSON object, for advice about a format that takes no key from there. */
export function guessKeyColumns(key: Buffer): string[] | undefined {
  const parsed = parseFields(key)
  const fields = parsed?.schema && parsed.payload ? parsed.payload : parsed
  const columns = isObject(fields) ? Object.keys(fields) : []
  return columns.length > 0 ? columns : undefined
}
