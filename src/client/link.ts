import type { IncomingMessage } from 'node:http'
import type { Logger } from 'pino'
import { stringifyValue } from '../changelog/values.ts'
import { type Call, type Caller, NoAnswer, Refused, SILENCE } from '../server/caller.ts'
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
    return all.length === 1 ? all[0] : all.flat()
  }

  async *lines(call: Call, silenceMs = this.#timeoutMs): AsyncGenerator<Buffer[]> {
    try {
      yield* linesOf(await this.#answer(call), silenceMs)
    } catch (error) {
      this.#closing.signal.throwIfAborted()
      throw error
    }
  }

  /** Every call is a read, so it may go to each instance in turn, and twice to one that had just closed its connection. */
  async #answer(call: Call): Promise<IncomingMessage> {
    for (let attempt = 0; ; attempt++) {
      this.#closing.signal.throwIfAborted()
      const place = this.#current
      try {
        return await this.#caller.call(this.#urls[place], { ...call, patienceMs: this.#timeoutMs })
      } catch (error) {
        this.#closing.signal.throwIfAborted()
        const isUnable = error instanceof Refused && error.status >= 500
        if (!isUnable && !(error instanceof NoAnswer)) throw error
        this.#current = (place + 1) % this.#urls.length
        const attempts = this.#urls.length + (error instanceof NoAnswer && error.cause !== SILENCE ? 1 : 0)
        if (attempt + 1 < attempts) continue
        throw isUnable ? error : new UpsinkError('UNAVAILABLE', error.message, { cause: error })
      }
    }
  }

  close(): void {
    this.#closing.abort(new UpsinkError('STOPPED', 'The client is closed.'))
    this.#caller.close()
  }
}
