import type { IncomingMessage } from 'node:http'
import { HttpError } from './responses.ts'

/** A request's whole body. One past the limit is refused as soon as that shows. */
export function readBody(request: IncomingMessage, mostBytes: number): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = []
    let sizeBytes = 0
    const take = (chunk: Buffer): void => {
      sizeBytes += chunk.length
      if (sizeBytes > mostBytes) refuse()
      else chunks.push(chunk)
    }
    // The rest of a body that is refused is not worth reading.
    const refuse = (): void => {
      request.off('data', take).pause()
      reject(new HttpError(413, `The body is larger than the limit of ${mostBytes} bytes.`, { connection: 'close' }))
    }
    if (Number(request.headers['content-length']) > mostBytes) return refuse()
    if (request.destroyed) return reject(request.errored)
    request.on('data', take).on('error', reject)
    request.on('end', () => resolve(Buffer.concat(chunks, sizeBytes)))
  })
}
