import { createHash, timingSafeEqual } from 'node:crypto'
import type { IncomingMessage } from 'node:http'
import { HttpError } from './responses.ts'

/** Every answer has these. They keep pages of other origins from embedding it, framing it or running it as a script. */
export const GUARD_HEADERS: ReadonlyMap<string, string> = new Map([
  ['cache-control', 'no-store'],
  ['content-security-policy', "default-src 'none'; frame-ancestors 'none'"],
  ['cross-origin-opener-policy', 'same-origin'],
  ['cross-origin-resource-policy', 'same-origin'],
  ['x-content-type-options', 'nosniff'],
])

export function isLoopback(host: string): boolean {
  return /^(localhost|127(\.(25[0-5]|2[0-4]\d|1?\d?\d)){3}|::1|\[::1\])$/i.test(host)
}

function digest(text: string): Buffer {
  return createHash('sha256').update(text).digest()
}

function hostNameOf({ headers }: IncomingMessage): string {
  return (headers.host ?? '').replace(/:\d+$/, '')
}

/** Why a request may not be served, if it may not. */
export function refusalOf(request: IncomingMessage, token: string | undefined): HttpError | undefined {
  const { authorization = '', host, origin, 'sec-fetch-site': site = 'none' } = request.headers
  if (token !== undefined) {
    if (timingSafeEqual(digest(/^Bearer +(.*)$/i.exec(authorization)?.[1] ?? ''), digest(token))) return undefined
    return new HttpError(401, 'This needs the header "Authorization: Bearer" with server.token.', {
      'www-authenticate': 'Bearer',
    })
  }
  // With no token, being on this machine is the only proof. A web page has it too: by a form, or by a name rebound to loopback.
  const isOwnOrigin = origin === undefined || origin === `http://${host}` || origin === `https://${host}`
  if (isLoopback(hostNameOf(request)) && isOwnOrigin && (site === 'none' || site === 'same-origin')) return undefined
  return new HttpError(
    403,
    'Without server.token, only programs that address this machine by a loopback name are served.',
  )
}

/** A page can read even a public answer if it has had its own name point here. An address cannot be made to do that. */
export function mayBeRebound(request: IncomingMessage): boolean {
  return !/^(localhost|[\d.]+|\[[\da-f:.]+\])$/i.test(hostNameOf(request))
}
