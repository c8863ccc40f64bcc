import type { IncomingMessage } from 'node:http'
import { HttpError } from './responses.ts'

/** A request's whole body. One past the limit is refused as soon as that shows. */
export async function readBody(request: IncomingMessage, mostBytes: number): Promise<Buffer> {
  // The rest of a body that is refused is not worth reading.
  const tooLarge = (): HttpError =>
    new HttpError(413, `The body is larger than the limit of ${mostBytes} bytes.`, { connection: 'close' })
  if (Number(request.headers['content-length']) > mostBytes) throw tooLarge()
  const chunks: Buffer[] = []
  let sizeBytes = 0
  for await (const chunk of request.iterator({ destroyOnReturn: false })) {
    sizeBytes += chunk.length
    if (sizeBytes > mostBytes) throw tooLarge()
    chunks.push(chunk)
  }
  return Buffer.concat(chunks, sizeBytes)
}
