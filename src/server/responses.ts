import type { OutgoingHttpHeaders, ServerResponse } from 'node:http'
import { stringifyValue } from '../changelog/values.ts'
import { UpsinkError } from '../support/errors.ts'

export const LINE_END = Buffer.from('\n')

export class HttpError extends Error {
  readonly status: number
  readonly headers: Readonly<Record<string, string>>

  constructor(status: number, message: string, headers: Readonly<Record<string, string>> = {}) {
    super(message)
    this.headers = headers
    this.status = status
  }
}

export function sendBytes(response: ServerResponse, status: number, json: Buffer): void {
  response.writeHead(status, { 'content-type': 'application/json', 'content-length': json.length + 1 })
  response.end(Buffer.concat([json, LINE_END]))
}

export function sendJson(response: ServerResponse, status: number, value: unknown): void {
  sendBytes(response, status, Buffer.from(JSON.stringify(value)))
}

interface Streamed {
  readonly headers: OutgoingHttpHeaders
  /** Sent while nothing else is, so that the client can tell a quiet answer from a dead server. */
  readonly beat?: { readonly chunk: Buffer | string; readonly everyMs: number }
}

/**
 * Sends chunks no faster than the client reads, and ends early if it goes. The head waits for the first chunk, so that a
 * failure before that can still be an error response.
 */
export async function sendStream(
  response: ServerResponse,
  chunks: AsyncIterable<Buffer | string>,
  { headers, beat }: Streamed,
): Promise<void> {
  const { socket, method } = response.req
  const isQuiet = (): boolean => response.headersSent && response.writableLength === 0
  const beats = beat && setInterval(() => isQuiet() && response.write(beat.chunk), beat.everyMs)
  try {
    for await (const chunk of chunks) {
      if (!response.headersSent) response.writeHead(200, headers)
      if (method === 'HEAD') break
      if (!socket.destroyed && !response.write(chunk)) await drained(response)
      if (socket.destroyed) return
    }
  } finally {
    clearInterval(beats)
  }
  if (!response.headersSent) response.writeHead(200, headers)
  response.end()
}

function drained(response: ServerResponse): Promise<void> {
  return new Promise((resolve) => {
    const goOn = (): void => {
      response.off('drain', goOn).req.socket.off('close', goOn)
      resolve()
    }
    response.on('drain', goOn).req.socket.on('close', goOn)
  })
}

/** Runs work with a signal that aborts if the client goes. An answer that waits behind another is not told of that itself. */
export async function whileConnected(
  { req: { socket } }: ServerResponse,
  work: (gone: AbortSignal) => Promise<void>,
): Promise<void> {
  if (socket.destroyed) return
  const gone = new AbortController()
  const abort = (): void => gone.abort()
  socket.on('close', abort)
  try {
    await work(gone.signal)
  } catch (error) {
    if (!gone.signal.aborted) throw error
  } finally {
    socket.off('close', abort)
  }
}

/**
 * Streams JSON lines. A failure midway breaks the connection, so that a short answer never passes for a whole one. What an
 * error response would have held goes out last, with no line feed, so that it is no line.
 */
export async function sendLines(response: ServerResponse, chunks: AsyncIterable<Buffer | string>): Promise<void> {
  try {
    await sendStream(response, chunks, { headers: { 'content-type': 'application/x-ndjson' } })
  } catch (error) {
    if (error instanceof UpsinkError && response.headersSent && response.socket)
      await new Promise((sent) => response.write(JSON.stringify({ error: error.message, code: error.code }), sent))
    throw error
  }
}

export async function* asLines(values: AsyncIterable<unknown>): AsyncGenerator<string> {
  for await (const value of values) yield `${stringifyValue(value)}\n`
}
