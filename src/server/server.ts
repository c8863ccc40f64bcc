import { once } from 'node:events'
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http'
import type { AddressInfo } from 'node:net'
import type { Logger } from 'pino'
import type { ServerSettings } from '../config/schema.ts'
import { hasCode, messageOf, UpsinkError } from '../support/errors.ts'
import { refusalOf } from './access.ts'
import { HttpError, sendJson } from './responses.ts'
import { ROUTES, type Route, type Served } from './routes.ts'

export interface HttpServer {
  readonly url: string
  /** Until this is called, the service is still opening its state, and only /health answers. */
  open(): void
  close(): Promise<void>
}

const PATTERNS = ROUTES.map((route) => ({ route, pattern: route.path.split('/') }))

export function urlOf(host: string, port: number): string {
  return `http://${host.includes(':') ? `[${host}]` : host}:${port}`
}

export async function listen(service: Served, { host, port, token }: ServerSettings, log: Logger): Promise<HttpServer> {
  let isOpen = false
  const serve = async (request: IncomingMessage, response: ServerResponse): Promise<void> => {
    // A URL parser would take a key of "." or ".." for a step in the path.
    const [, path, search] = /^([^?]*)(.*)$/s.exec(request.url ?? '') as RegExpExecArray
    const { route, parts } = findRoute(request.method === 'HEAD' ? 'GET' : request.method, path)
    const refusal = route.isPublic ? undefined : refusalOf(request, token)
    if (refusal) throw new HttpError(refusal.status, refusal.message)
    if (!isOpen && route.path !== '/health') throw new HttpError(503, 'The service is opening its state.')
    const query = new URLSearchParams(search)
    const unknown = [...query.keys()].find((name) => !route.takes?.includes(name))
    if (unknown !== undefined)
      throw new HttpError(
        400,
        `There is no parameter ${unknown} here; there are: ${route.takes?.join(', ') ?? 'none'}.`,
      )
    await route.handle({ service, parts, query, response })
  }
  const server = createServer((request, response) =>
    serve(request, response).catch((error: unknown) => sendError(response, error, log)),
  )
  await once(server.listen(port, host), 'listening').catch((error: unknown) => {
    throw new UpsinkError(
      'CONFLICT',
      `Cannot listen on ${host}:${port} (${messageOf(error)}). Set another server.host or server.port.`,
    )
  })
  const url = urlOf(host, (server.address() as AddressInfo).port)
  log.info({ url }, 'listening')
  return {
    url,
    open: () => {
      isOpen = true
    },
    close: async () => {
      server.close()
      server.closeAllConnections()
      await once(server, 'close')
    },
  }
}

function findRoute(method: string | undefined, path: string): { route: Route; parts: string[] } {
  const segments = path.split('/')
  const found = PATTERNS.filter(({ pattern }) => {
    const hasLength = pattern.at(-1) === '**' ? segments.length >= pattern.length : segments.length === pattern.length
    return hasLength && pattern.every((part, i) => part.startsWith('*') || part === segments[i])
  })
  if (found.length === 0) throw new HttpError(404, 'There is no such route.')
  const match = found.find(({ route }) => route.method === method)
  if (!match) throw new HttpError(405, `This route takes ${found.map(({ route }) => route.method).join(' or ')}.`)
  try {
    return {
      route: match.route,
      parts: segments.filter((_, i) => (match.pattern[i] ?? '*').startsWith('*')).map(decodeURIComponent),
    }
  } catch {
    throw new HttpError(400, 'The path is not valid percent-encoded UTF-8.')
  }
}

function sendError(response: ServerResponse, error: unknown, log: Logger): void {
  const isExpected = error instanceof HttpError || error instanceof UpsinkError
  if (!isExpected && !response.destroyed) log.error({ err: error }, 'a request failed')
  if (response.headersSent) {
    response.destroy()
    return
  }
  const status = error instanceof HttpError ? error.status : hasCode(error, 'CONFIG') ? 400 : isExpected ? 503 : 500
  sendJson(response, status, { error: messageOf(error), code: error instanceof UpsinkError ? error.code : undefined })
}
