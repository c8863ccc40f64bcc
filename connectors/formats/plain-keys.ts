/** The columns of a message's key, if it is a JSON object, for advice about a format that takes no key from there. */
export function guessKeyColumns(key: Buffer): string[] | undefined {
  try {
    const parsed = JSON.parse(key.toString())
    const fields: unknown = parsed?.schema && parsed.payload ? parsed.payload : parsed
    const columns = typeof fields === 'object' && fields !== null && !Array.isArray(fields) ? Object.keys(fields) : []
    return columns.length > 0 ? columns : undefined
  } catch {
    return undefined
  }
}
