/** Names for a destination's URLs that are safe to log and store. The path is left out: a webhook's is its secret. */
export function endpointsOf(urls: readonly string[]): Map<string, string> {
  const endpoints = new Map<string, string>()
  for (const url of urls.toSorted()) {
    const { protocol, host } = new URL(url)
    let name = `${protocol}//${host}`
    for (let count = 2; endpoints.has(name); count++) name = `${protocol}//${host}#${count}`
    endpoints.set(name, url)
  }
  return endpoints
}
