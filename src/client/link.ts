import type { IncomingMessage } from 'node:http'
import type { Logger } from 'pino'
import { stringifyValue } from '../changelog/values.ts'
import { type Call, type Caller, lastWordsIn, NoAnswer, Refused } from '../server/caller.ts'
import { messageOf, UpsinkError } from '../support/errors.ts'
import { CLIENT_PATH, type Read } from './protocol.ts'

const NEWLINE = 0x0a

/** The way to a service, through any of its instances. */
export class Link {
  readonly log: Logger
  readonly #caller: Caller
  readonly #urls: readonly string[]
  readonly #timeoutMs: number
  readonly #closing = new AbortController()
  #current = 0

  constructor(caller: Caller, urls: readonly string[], timeoutMs: number, log: Logger) {
    this.#caller = caller
    this.#urls = urls
    this.#timeoutMs = timeoutMs
    this.log = log
  }

  get isClosed(): boolean {
    return this.#closing.signal.aborted
  }

  read(name: string, read: Read): AsyncGenerator<Buffer[]> {
    return this.lines({
      method: 'POST',
      path: `${CLIENT_PATH}/${encodeURIComponent(name)}`,
      body: stringifyValue(read),
    })
  }

  async readAll(name: string, read: Read): Promise<Buffer[]> {
    const all: Buffer[][] = []
    for await (const lines of this.read(name, read)) all.push(lines)
    return all.flat()
  }

  /** The answer's lines, as they come. It fails if the server is silent for longer than `silenceMs` while it is awaited. */
  async *lines(call: Call, silenceMs = this.#timeoutMs): AsyncGenerator<Buffer[]> {
    const response = await this.#answer(call)
    const chunks: AsyncIterator<Buffer> = response[Symbol.asyncIterator]()
    let rest: Buffer[] = []
    try {
      for (;;) {
        const timer = setTimeout(() => response.destroy(new Error('the server is silent')), silenceMs)
        const { done, value: chunk } = await chunks.next().finally(() => clearTimeout(timer))
        if (done) return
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
      this.#closing.signal.throwIfAborted()
      throw (
        lastWordsIn(Buffer.concat(rest).toString()) ??
        new UpsinkError('UNAVAILABLE', `The answer broke off: ${messageOf(error)}`, { cause: error })
      )
    } finally {
      if (!response.readableEnded) response.destroy()
    }
  }

  /** Every call is a read, so it may go to each instance in turn, and twice to one that had just closed its connection. */
  async #answer(call: Call): Promise<IncomingMessage> {
    for (let attempt = 0; ; attempt++) {
      this.#closing.signal.throwIfAborted()
      const [place, waiting] = [this.#current, new AbortController()]
      const url = this.#urls[place]
      const timer = setTimeout(() => waiting.abort(new NoAnswer(url, 'it is silent')), this.#timeoutMs)
      call.signal?.addEventListener('abort', () => waiting.abort(call.signal?.reason), { once: true })
      try {
        return await this.#caller.call(url, { ...call, signal: waiting.signal })
      } catch (error) {
        this.#closing.signal.throwIfAborted()
        const isUnable = error instanceof Refused && error.status >= 500
        if (!isUnable && !(error instanceof NoAnswer)) throw error
        this.#current = (place + 1) % this.#urls.length
        const attempts = this.#urls.length + (isUnable || waiting.signal.aborted ? 0 : 1)
        if (attempt + 1 < attempts) continue
        throw isUnable ? error : new UpsinkError('UNAVAILABLE', error.message, { cause: error })
      } finally {
        clearTimeout(timer)
      }
    }
  }

  close(): void {
    this.#closing.abort(new UpsinkError('STOPPED', 'The client is closed.'))
    this.#caller.close()
  }
}
