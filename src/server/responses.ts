import type { ServerResponse } from 'node:http'
import { pipeline } from 'node:stream/promises'
import { stringifyValue } from '../changelog/values.ts'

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
 * a later one breaks the connection, so that a short answer never passes for a whole one.
 */
export async function sendLines(response: ServerResponse, chunks: AsyncGenerator<Buffer | string>): Promise<void> {
  const first = await chunks.next()
  response.writeHead(200, { 'content-type': 'application/x-ndjson' })
  if (!first.done) response.write(first.value)
  await pipeline(chunks, response)
}

export async function* asLines(values: AsyncIterable<unknown>): AsyncGenerator<string> {
  for await (const value of values) yield `${stringifyValue(value)}\n`
}
