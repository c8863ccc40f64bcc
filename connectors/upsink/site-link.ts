import type { IncomingMessage } from 'node:http'
import { text } from 'node:stream/consumers'
import { finished } from 'node:stream/promises'
import type { z } from 'zod'
import { linesOf } from '../../src/client/answer-lines.ts'
import { RetryLater } from '../../src/outbox/destination.ts'
import { Caller, Refused } from '../../src/server/caller.ts'
import { HEARTBEAT_MS } from '../../src/server/heartbeat.ts'
import { hasCode, messageOf, UpsinkError } from '../../src/support/errors.ts'
import { NO_SESSION, REFUSED, REPLACED, readMessage } from './protocol.ts'

export interface SiteSettings {
  readonly url: string
  readonly token?: string | undefined
  /** The authorities to trust, as PEM. */
  readonly ca?: string | undefined
  readonly timeoutMs: number
}

/** The calls of one connection to another site. One that gets no answer in time closes it. */
export class SiteLink {
  readonly #settings: SiteSettings
  readonly #caller: Caller
  readonly #closing = new AbortController()
  readonly #signal: AbortSignal
  readonly #abort = (): void => this.close()

  private constructor(settings: SiteSettings, caller: Caller, signal: AbortSignal) {
    this.#settings = settings
    this.#caller = caller
    this.#signal = signal
    signal.addEventListener('abort', this.#abort)
  }

  static async open(settings: SiteSettings, signal: AbortSignal): Promise<SiteLink> {
    const caller = await Caller.ofAnother(settings.url, settings.token, settings.ca)
    signal.throwIfAborted()
    return new SiteLink(settings, caller, signal)
  }

  /** An answer of another form, such as a proxy's page, is an outage. */
  post<Answer>(path: string, body: Buffer | string, answer: z.ZodType<Answer>): Promise<Answer> {
    return this.#inTime(async () => readMessage(answer, await text(await this.#call('POST', path, body))))
  }

  /** The lines of an answer, some at a time. */
  async *lines(path: string): AsyncIterable<Buffer[]> {
    const response = await this.#inTime(() => this.#call('GET', path))
    try {
      yield* linesOf(response, this.#settings.timeoutMs)
    } catch (error) {
      throw asOutcome(error, this.#settings.url)
    }
  }

  /** Aborts, with the cause, once an answer of heartbeats has ended or gone silent. */
  watch(path: string): AbortSignal {
    const broken = new AbortController()
    const { url, timeoutMs } = this.#settings
    const follow = async (): Promise<void> => {
      const response = await this.#call('GET', path)
      const silence = setTimeout(() => response.destroy(), timeoutMs + HEARTBEAT_MS)
      await finished(response.on('data', () => silence.refresh())).finally(() => clearTimeout(silence))
    }
    const end = (error?: unknown): void => {
      // A server with no room for one more subscriber, or a proxy that refuses the route, can still take batches.
      const isUnwatched = error instanceof Refused && error.status !== NO_SESSION
      if (!isUnwatched && !this.#closing.signal.aborted) broken.abort(new Error(`the connection to ${url} has ended`))
    }
    follow().then(end, end)
    return broken.signal
  }

  #call(method: string, path: string, body?: Buffer | string): Promise<IncomingMessage> {
    const { origin, pathname } = new URL(this.#settings.url)
    const headers = { 'content-type': 'application/json' }
    const { signal } = this.#closing
    signal.throwIfAborted()
    return this.#caller.call(origin, { method, path: pathname.replace(/\/$/, '') + path, headers, body, signal })
  }

  async #inTime<T>(work: () => Promise<T>): Promise<T> {
    const { url, timeoutMs } = this.#settings
    const timer = setTimeout(() => this.close(`${url} gave no answer in ${timeoutMs} ms`), timeoutMs)
    try {
      return await work()
    } catch (error) {
      throw asOutcome(this.#closing.signal.reason ?? error, url)
    } finally {
      clearTimeout(timer)
    }
  }

  close(cause = 'the connection was closed'): void {
    this.#signal.removeEventListener('abort', this.#abort)
    this.#closing.abort(new Error(cause))
    this.#caller.close()
  }
}

/** A wrong token or a missing map is an outage too: the other site may be in the middle of its deployment. */
function asOutcome(error: unknown, url: string): Error {
  if (hasCode(error, 'BAD_DATA') && !(error instanceof Refused))
    return new RetryLater(`${url} does not answer as upsink does`, 0)
  if (!(error instanceof Refused)) return new RetryLater(messageOf(error), 0)
  const answer = `${url} answered ${error.status}: ${error.message}`
  if (error.status === REPLACED) return new UpsinkError('CONFLICT', answer)
  return error.status === REFUSED || error.status === 413
    ? new UpsinkError('REJECTED', answer)
    : new RetryLater(answer, 0)
}
