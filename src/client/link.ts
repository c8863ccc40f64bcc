import type { IncomingMessage } from 'node:http'
import type { Logger } from 'pino'
import { stringifyValue } from '../changelog/values.ts'
import { type Call, type Caller, NoAnswer, Refused } from '../server/caller.ts'
import { UpsinkError } from '../support/errors.ts'
import { linesOf } from './answer-lines.ts'
import { CLIENT_PATH, type Read } from './protocol.ts'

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

  async *lines({ signal, ...call }: Call, silenceMs = this.#timeoutMs): AsyncGenerator<Buffer[]> {
    // The caller's signal may outlive any number of calls, so none of them leaves a listener on it.
    const ending = new AbortController()
    const end = (): void => ending.abort(signal?.reason)
    signal?.addEventListener('abort', end)
    try {
      yield* linesOf(await this.#answer({ ...call, signal: ending.signal }), silenceMs)
    } catch (error) {
      this.#closing.signal.throwIfAborted()
      throw error
    } finally {
      signal?.removeEventListener('abort', end)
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
