import { createHash, timingSafeEqual } from 'node:crypto'
import type { IncomingMessage } from 'node:http'

export function isLoopback(host: string): boolean {
  return /^(localhost|127(\.\d{1,3}){3}|::1|\[::1\])$/i.test(host)
}

function digest(text: string): Buffer {
  return createHash('sha256').update(text).digest()
}

/** Why a request may not be served, if it may not. */
export function refusalOf(
  { headers }: IncomingMessage,
  token: string | undefined,
): { status: number; message: string } | undefined {
  if (token !== undefined) {
    const isRight = timingSafeEqual(
      digest(/^Bearer (.*)$/i.exec(headers.authorization ?? '')?.[1] ?? ''),
      digest(token),
    )
    return isRight
      ? undefined
      : { status: 401, message: 'This needs the header "Authorization: Bearer" with server.token.' }
  }
  // With no token, being on this machine is the only proof. A web page has it too: by a form, or by a name rebound to loopback.
  const host = headers.host ?? ''
  const isOwnOrigin = headers.origin === undefined || headers.origin === `http://${host}`
  if (isLoopback(host.replace(/:\d+$/, '')) && isOwnOrigin) return undefined
  return {
    status: 403,
    message: 'Without server.token, only programs that address this machine by a loopback name are served.',
  }
}
