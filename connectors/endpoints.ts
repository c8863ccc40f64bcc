import { createHash } from 'node:crypto'

/**
 * Names for a destination's URLs that are safe to store, and that outlast a change of credentials or of the other URLs.
 * The path is hashed, since a webhook's is its secret.
 */
export function endpointsOf(urls: readonly string[]): Map<string, string> {
  const endpoints = new Map<string, string>()
  for (const url of urls.toSorted()) {
    const { protocol, host, pathname } = new URL(url)
    let name = `${protocol}//${host}/${createHash('sha256').update(pathname).digest('hex').slice(0, 8)}`
    while (endpoints.has(name)) name += '+'
    endpoints.set(name, url)
  }
  return endpoints
}
