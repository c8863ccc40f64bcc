import type { IncomingMessage, ServerResponse } from 'node:http'
import type { Service } from '../service/service.ts'
import type { Sink } from '../service/sink.ts'
import { HttpError, sendJson } from './responses.ts'

export interface Request {
  readonly service: Service
  /** What each `*` and `**` of the path stands for. */
  readonly parts: readonly string[]
  readonly query: URLSearchParams
  readonly incoming: IncomingMessage
  readonly response: ServerResponse
  /** On a public route: whether a web page from another origin could be the reader. */
  readonly mayBeForeignPage: boolean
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

export function sinkOf({ service, parts: [name] }: Request): Sink {
  const sink = service.sinks.find((candidate) => candidate.name === name)
  if (!sink) throw new HttpError(404, `There is no sink ${name}.`)
  return sink
}

/** Makes routes that act on what `find` gives, and answer with its status once that is done. */
export function actionsOn<Subject extends { status(): unknown }>(find: (request: Request) => Subject) {
  return (
    method: string,
    path: string,
    act: (subject: Subject, request: Request) => unknown,
    takes?: string[],
  ): Route => {
    const handle = async (request: Request): Promise<void> => {
      await act(find(request), request)
      sendJson(request.response, 200, find(request).status())
    }
    return { method, path, takes, handle }
  }
}

export function wholeNumber(query: URLSearchParams, name: string): number | undefined {
  const text = query.get(name)
  if (text !== null && !/^\d+$/.test(text)) throw new HttpError(400, `${name} must be a whole number.`)
  return text === null ? undefined : Number(text)
}

export function required<T>(value: T | null | undefined, name: string): T {
  if (value === null || value === undefined) throw new HttpError(400, `This needs the parameter ${name}.`)
  return value
}
