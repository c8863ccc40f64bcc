const TOKEN_ITEM = 'upsink-token'
const LONGEST_WAIT_MS = 15_000
/** No column has this name. */
const EXACT = '\u0000exact'
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g

export class NeedsToken extends Error {}

/** It stays in this tab, and is sent in a header alone, so that no other page's request can carry it. */
export function keepToken(token: string): void {
  sessionStorage.setItem(TOKEN_ITEM, token)
}

export function hasToken(): boolean {
  return sessionStorage.getItem(TOKEN_ITEM) !== null
}

/** The path's parts follow `sinks`, beside this page, so that a proxy may put both under a prefix. */
export async function read<Answer>(parts: readonly string[], query = ''): Promise<Answer> {
  const token = sessionStorage.getItem(TOKEN_ITEM)
  if (token !== null && !/^[!-~]+$/.test(token)) throw new NeedsToken()
  const response = await fetch(['sinks', ...parts].map(encodeURIComponent).join('/') + query, {
    headers: token === null ? {} : { authorization: `Bearer ${token}` },
    signal: AbortSignal.timeout(LONGEST_WAIT_MS),
  })
  if (response.status === 401) throw new NeedsToken()
  const answer = parseExactly(await response.text())
  if (!response.ok) throw new Error((answer as { error: string }).error)
  return answer as Answer
}

/** A number that a double would change is kept as its text, for `jsonOf`. */
function parseExactly(json: string): unknown {
  const keep = (token: string): string =>
    token.startsWith('"') || String(Number(token)) === token ? token : JSON.stringify({ [EXACT]: token })
  return JSON.parse(json.replace(STRING_OR_NUMBER, keep))
}

/** A value of an answer as JSON again, with no number rounded. */
export function jsonOf(value: unknown): string {
  return JSON.stringify(value).replace(/\{"\\u0000exact":"([\d.eE+-]+)"\}/g, '$1')
}
