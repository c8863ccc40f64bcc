import type { ServerResponse } from 'node:http'
import { pipeline } from 'node:stream/promises'
import { stringifyValue } from '../changelog/values.ts'
import { UpsinkError } from '../support/errors.ts'

export class HttpError extends Error {
  readonly status: number

  constructor(status: number, message: string) {
    super(message)
    this.status = status
  }
}

export function sendBytes(response: ServerResponse, status: number, json: Buffer): void {
  response.writeHead(status, { 'content-type': 'application/json', 'content-length': json.length + 1 })
  response.end(Buffer.concat([json, Buffer.from('\n')]))
}

export function sendJson(response: ServerResponse, status: number, value: unknown): void {
  sendBytes(response, status, Buffer.from(JSON.stringify(value)))
}

/**
 * Streams JSON lines no faster than the client reads. A failure before the first chunk can still be an error response;
 * a later one breaks the connection, so that a short answer never passes for a whole one. What that response would have
 * held goes out last, with no line feed, so that it is no line.
 */
export async function sendLines(response: ServerResponse, chunks: AsyncGenerator<Buffer | string>): Promise<void> {
  const first = await chunks.next()
  response.writeHead(200, { 'content-type': 'application/x-ndjson' })
  if (!first.done) response.write(first.value)
  // A client may go before the rest is asked for, which must still let go of what it holds.
  await pipeline(withLastWords(chunks, response), response).finally(() => chunks.return(undefined))
}

async function* withLastWords<Chunk>(chunks: AsyncGenerator<Chunk>, response: ServerResponse): AsyncGenerator<Chunk> {
  try {
    yield* chunks
  } catch (error) {
    if (error instanceof UpsinkError)
      await new Promise((sent) => response.write(JSON.stringify({ error: error.message, code: error.code }), sent))
    throw error
  }
}

export async function* asLines(values: AsyncIterable<unknown>): AsyncGenerator<string> {
  for await (const value of values) yield `${stringifyValue(value)}\n`
}
