import type { ServerResponse } from 'node:http'
import { jsonLines } from '../pipeline/table-reader.ts'
import { keysFromText } from '../service/key-values.ts'
import type { Sink, SinkStatus } from '../service/sink.ts'
import { asLines, HttpError, sendBytes, sendJson, sendLines } from './responses.ts'

/** What the routes need of the service. */
export interface Served {
  readonly isReady: boolean
  readonly sinks: readonly Sink[]
  status(): SinkStatus[]
}

export interface Request {
  readonly service: Served
  /** What each `*` and `**` of the path stands for. */
  readonly parts: readonly string[]
  readonly query: URLSearchParams
  readonly response: ServerResponse
}

export interface Route {
  readonly method: string
  /** `*` is one segment, and a last `**` one or more. */
  readonly path: string
  /** The query parameters that it takes. */
  readonly takes?: readonly string[]
  /** Whether it is served without the token, and so says nothing of the data. */
  readonly isPublic?: boolean
  handle(request: Request): void | Promise<void>
}

function sinkOf({ service, parts: [name] }: Request): Sink {
  const sink = service.sinks.find((candidate) => candidate.name === name)
  if (!sink) throw new HttpError(404, `There is no sink ${name}.`)
  return sink
}

function wholeNumber(query: URLSearchParams, name: string): number | undefined {
  const text = query.get(name)
  if (text !== null && !/^\d+$/.test(text)) throw new HttpError(400, `${name} must be a whole number.`)
  return text === null ? undefined : Number(text)
}

function required<T>(value: T | null | undefined, name: string): T {
  if (value === null || value === undefined) throw new HttpError(400, `This needs the parameter ${name}.`)
  return value
}

async function getRow(request: Request): Promise<void> {
  const { reader, table } = sinkOf(request).runner.local
  const { shape } = table.catalog
  for (const key of shape ? keysFromText(table.catalog, shape, request.parts.slice(1), false) : []) {
    const row = await reader.get(key)
    if (row) return sendBytes(request.response, 200, row)
  }
  throw new HttpError(404, 'There is no row with this key.')
}

async function* scanRows(request: Request): AsyncGenerator<Buffer> {
  const { reader, table } = sinkOf(request).runner.local
  const { shape } = table.catalog
  const limit = wholeNumber(request.query, 'limit')
  if (!shape) return
  const [from, to] = ['from', 'to']
    .map((name) => request.query.getAll(name))
    .map((texts) => (texts.length === 0 ? undefined : keysFromText(table.catalog, shape, texts, true)[0]))
  for await (const page of reader.pages({ from, to, limit })) yield jsonLines(page)
}

/** Answers with the sink's status once the action is done. */
function action(method: string, path: string, act: (sink: Sink, request: Request) => unknown, takes?: string[]): Route {
  const handle = async (request: Request): Promise<void> => {
    await act(sinkOf(request), request)
    sendJson(request.response, 200, sinkOf(request).status())
  }
  return { method, path, takes, handle }
}

export const ROUTES: readonly Route[] = [
  {
    method: 'GET',
    path: '/health',
    isPublic: true,
    handle: ({ response }) => sendJson(response, 200, { alive: true }),
  },
  {
    method: 'GET',
    path: '/ready',
    isPublic: true,
    handle({ service, response }) {
      const sinks = Object.fromEntries(service.status().map(({ name, status }) => [name, status]))
      sendJson(response, service.isReady ? 200 : 503, { ready: service.isReady, sinks })
    },
  },
  { method: 'GET', path: '/sinks', handle: ({ service, response }) => sendJson(response, 200, service.status()) },
  action('GET', '/sinks/*', () => undefined),
  {
    method: 'GET',
    path: '/sinks/*/rows',
    takes: ['from', 'to', 'limit'],
    handle: (request) => sendLines(request.response, scanRows(request)),
  },
  { method: 'GET', path: '/sinks/*/rows/**', handle: getRow },
  {
    method: 'GET',
    path: '/sinks/*/dead-letters',
    handle: (request) => sendLines(request.response, asLines(sinkOf(request).deadLetters())),
  },
  action(
    'DELETE',
    '/sinks/*/dead-letters',
    (sink, { query }) => sink.clearDeadLetters(required(wholeNumber(query, 'up-to'), 'up-to')),
    ['up-to'],
  ),
  action('POST', '/sinks/*/skip', (sink, { query }) => sink.skip(required(query.get('position'), 'position')), [
    'position',
  ]),
  action('POST', '/sinks/*/delivered', (sink, { query }) => sink.delivered(query.get('destination') ?? undefined), [
    'destination',
  ]),
  action('POST', '/sinks/*/pause', (sink) => sink.pause()),
  action('POST', '/sinks/*/resume', (sink) => sink.resume()),
  action('POST', '/sinks/*/destinations/*/pause', (sink, { parts }) => sink.pause(parts[1])),
  action('POST', '/sinks/*/destinations/*/resume', (sink, { parts }) => sink.resume(parts[1])),
  action('POST', '/sinks/*/destinations/*/resync', (sink, { parts }) => sink.resync(parts[1])),
  {
    method: 'POST',
    path: '/sinks/*/destinations/*/verify',
    handle: (request) => sendLines(request.response, asLines(sinkOf(request).verify(request.parts[1]))),
  },
]
