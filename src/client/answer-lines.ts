import type { IncomingMessage } from 'node:http'
import { type ErrorCode, messageOf, UpsinkError } from '../support/errors.ts'

const NEWLINE = 0x0a

/** An answer's whole lines, as they come. It fails if the server is silent for longer than `silenceMs` while it is awaited. */
export async function* linesOf(response: IncomingMessage, silenceMs?: number): AsyncGenerator<Buffer[]> {
  let rest: Buffer[] = []
  try {
    for (;;) {
      // A stream's own iterator drops what had arrived when the connection broke, and with it the last words.
      const chunk: Buffer | null = response.read()
      if (chunk === null) {
        if (response.complete) return
        await moreOf(response, silenceMs)
        continue
      }
      rest.push(chunk)
      if (!chunk.includes(NEWLINE)) continue
      const [bytes, lines] = [Buffer.concat(rest), [] as Buffer[]]
      let start = 0
      for (let end = bytes.indexOf(NEWLINE); end >= 0; start = end + 1, end = bytes.indexOf(NEWLINE, start))
        lines.push(bytes.subarray(start, end))
      rest = [bytes.subarray(start)]
      yield lines
    }
  } catch (error) {
    throw lastWordsIn(Buffer.concat(rest).toString()) ?? brokeOff(error)
  } finally {
    if (response.complete) response.resume()
    else response.destroy()
  }
}

/** Resolves once there may be more to read, and rejects if there never will be. */
function moreOf(response: IncomingMessage, silenceMs: number | undefined): Promise<void> {
  if (response.destroyed) return Promise.reject(response.errored ?? new Error('the connection was closed'))
  return new Promise((resolve) => {
    const timer = silenceMs && setTimeout(() => response.destroy(new Error('the server is silent')), silenceMs)
    const goOn = (): void => {
      clearTimeout(timer)
      response.off('readable', goOn).off('close', goOn)
      resolve()
    }
    response.on('readable', goOn).on('close', goOn)
  })
}

export function brokeOff(cause: unknown): never {
  throw new UpsinkError('UNAVAILABLE', `The answer broke off: ${messageOf(cause)}.`, { cause })
}

/** A server that fails in the middle of its lines says why in place of the next. Takes what followed the last line feed. */
function lastWordsIn(rest: string): UpsinkError | undefined {
  const [, message, code] = /^\{"error":(".*"),"code":"([A-Z_]+)"\}$/.exec(rest) ?? []
  return message ? new UpsinkError(code as ErrorCode, `The answer broke off. ${JSON.parse(message)}`) : undefined
}
