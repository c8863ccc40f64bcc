import type { IncomingMessage, ServerResponse } from 'node:http'
import type { Logger } from 'pino'
import type { HistoryExpiredError } from '../segments/errors.ts'
import { type ErrorCode, messageOf, UpsinkError } from '../support/errors.ts'
import { mayBeRebound, refusalOf } from './access.ts'
import type { ServerSettings } from './config.ts'
import { type Listener, openListener } from './listener.ts'
import { HttpError, sendJson } from './responses.ts'
import type { Request, Route } from './route.ts'
import { ROUTES } from './routes.ts'

export interface HttpServer extends Listener {
  /** Until this is called, the service is still opening its state, and only /health answers. */
  open(): void
}

const STATUS_BY_CODE: Partial<Record<ErrorCode, number>> = { CONFIG: 400, EXPIRED: 410 }

/** These come once for each column of a key. */
const REPEATABLE = ['from', 'to', 'key']

const PATTERNS = ROUTES.map((route) => ({
  route,
  pattern: route.path.split('/'),
  isOpenEnded: route.path.endsWith('**'),
}))

export async function listen(service: Request['service'], settings: ServerSettings, log: Logger): Promise<HttpServer> {
  let isOpen = false
  const serve = async (incoming: IncomingMessage, response: ServerResponse): Promise<void> => {
    // A URL parser would take a key of "." or ".." for a step in the path.
    const [, path, search] = /^([^?]*)(.*)$/s.exec(incoming.url ?? '') as RegExpExecArray
    const { route, parts } = findRoute(incoming.method === 'HEAD' ? 'GET' : incoming.method, path)
    const refusal = refusalOf(incoming, settings.token)
    if (refusal && !route.isPublic) throw refusal
    if (!isOpen && route.path !== '/health') throw new HttpError(503, 'The service is opening its state.')
    const query = queryOf(search, route)
    const mayBeForeignPage = refusal !== undefined && mayBeRebound(incoming)
    const request = { service, parts, query, incoming, response, mayBeForeignPage }
    await route.handle(request)
  }
  const listener = await openListener(settings, log, (incoming, response) =>
    serve(incoming, response).catch((error: unknown) => sendError(response, error, log)),
  )
  log.info({ url: listener.url }, 'listening')
  return {
    ...listener,
    open: () => {
      isOpen = true
    },
  }
}

/** A parameter that went unheeded would give an answer to another question. */
function queryOf(search: string, { takes = [] }: Route): URLSearchParams {
  const query = new URLSearchParams(search)
  for (const name of search === '' ? [] : new Set(query.keys())) {
    if (!takes.includes(name))
      throw new HttpError(400, `There is no parameter ${name} here; there are: ${takes.join(', ') || 'none'}.`)
    if (!REPEATABLE.includes(name) && query.getAll(name).length > 1)
      throw new HttpError(400, `The parameter ${name} can be given only once.`)
  }
  return query
}

function fits(segments: readonly string[], { pattern, isOpenEnded }: (typeof PATTERNS)[number]): boolean {
  const hasLength = isOpenEnded ? segments.length >= pattern.length : segments.length === pattern.length
  return hasLength && pattern.every((part, i) => part[0] === '*' || part === segments[i])
}

function findRoute(method: string | undefined, path: string): { route: Route; parts: string[] } {
  const segments = path.split('/')
  const match = PATTERNS.find((one) => one.route.method === method && fits(segments, one))
  if (!match) {
    const methods = PATTERNS.filter((one) => fits(segments, one)).map(({ route }) => route.method)
    if (methods.length === 0) throw new HttpError(404, 'There is no such route.')
    throw new HttpError(405, `This route takes ${methods.join(' or ')}.`, { allow: methods.join(', ') })
  }
  try {
    return {
      route: match.route,
      parts: segments.filter((_, i) => (match.pattern[i] ?? '*')[0] === '*').map(decodeURIComponent),
    }
  } catch {
    throw new HttpError(400, 'The path is not valid percent-encoded UTF-8.')
  }
}

function sendError(response: ServerResponse, error: unknown, log: Logger): void {
  const isExpected = error instanceof HttpError || error instanceof UpsinkError
  if (!isExpected && !response.req.socket.destroyed) log.error({ stack: (error as Error)?.stack }, 'a request failed')
  if (response.headersSent) {
    response.destroy()
    return
  }
  const status =
    error instanceof HttpError ? error.status : error instanceof UpsinkError ? (STATUS_BY_CODE[error.code] ?? 503) : 500
  // One that another instance threw has the field, but not the class.
  const { earliestMs }: Partial<HistoryExpiredError> = error instanceof UpsinkError ? error : {}
  if (error instanceof HttpError)
    for (const [name, value] of Object.entries(error.headers)) response.setHeader(name, value)
  sendJson(response, status, {
    error: messageOf(error),
    code: error instanceof UpsinkError ? error.code : undefined,
    earliest: earliestMs === undefined ? undefined : new Date(earliestMs),
  })
}
