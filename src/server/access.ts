import { timingSafeEqual } from 'node:crypto'
import { type IncomingMessage, ServerResponse } from 'node:http'
import { HttpError } from './responses.ts'

/** Every answer has these. They keep pages of other origins from embedding it, framing it or running it as a script. */
const GUARD_HEADERS = {
  'cache-control': 'no-store',
  'content-security-policy': "default-src 'none'; frame-ancestors 'none'",
  'cross-origin-opener-policy': 'same-origin',
  'cross-origin-resource-policy': 'same-origin',
  'x-content-type-options': 'nosniff',
}

/** Node writes a head much sooner from one object than from headers that were set one by one. */
export class GuardedResponse<Request extends IncomingMessage> extends ServerResponse<Request> {
  override writeHead(status: number, headers?: unknown): this {
    // Only Node itself gives a list, with an empty answer to a request that has no host.
    return super.writeHead(status, Array.isArray(headers) ? headers : Object.assign({}, GUARD_HEADERS, headers))
  }
}

export function isLoopback(host: string): boolean {
  return /^(localhost|127(\.(25[0-5]|2[0-4]\d|1?\d?\d)){3}|::1|\[::1\])$/i.test(host)
}

/** Takes as long wherever the first difference is, and whatever the token's length. */
function isToken(given: string, token: string): boolean {
  const bytes = Buffer.from(given)
  const fitted = Buffer.alloc(bytes.length, token)
  return timingSafeEqual(bytes, fitted) && bytes.length === token.length
}

function hostNameOf({ headers }: IncomingMessage): string {
  return (headers.host ?? '').replace(/:\d+$/, '')
}

/** Why a request may not be served, if it may not. */
export function refusalOf(request: IncomingMessage, token: string | undefined): HttpError | undefined {
  const { authorization = '', host, origin, 'sec-fetch-site': site = 'none' } = request.headers
  if (token !== undefined) {
    if (isToken(/^Bearer +(.*)$/i.exec(authorization)?.[1] ?? '', token)) return undefined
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
