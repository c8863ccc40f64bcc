import { Backoff } from '../../src/support/backoff.ts'
import { messageOf, UpsinkError } from '../../src/support/errors.ts'
import type { EtcdSettings } from './config.ts'
import { Endpoint, EtcdRefusal, STATUS } from './endpoint.ts'

const RETRY = { baseMs: 50, multiplier: 2, maxMs: 500, jitter: 0.2 }
/** A sign-in costs the server a password hash, which is slow by design. */
const SIGN_IN_MS = 5000
const STALE_TOKEN = /invalid auth token|revision (of auth store|in header) is old|user name is empty/

export interface Patience {
  /** For a call, with all its attempts. */
  readonly timeoutMs: number
  /** For one member to answer. */
  readonly attemptMs: number
}

export interface Reply<Answer> {
  readonly answer: Answer
  /** Whether an earlier attempt may have been applied too. */
  readonly isRepeat: boolean
}

/** An etcd cluster: calls go to one member for as long as that answers, and then to the next. */
export class Gateway {
  readonly endpoints: readonly Endpoint[]
  readonly #settings: EtcdSettings
  readonly #patience: Patience
  #current = 0
  #token: Promise<string | undefined> | undefined

  constructor(settings: EtcdSettings, patience: Patience) {
    this.#settings = settings
    this.#patience = patience
    this.endpoints = settings.endpoints.map((address) => new Endpoint(address, settings))
  }

  /** Rejects with UNAVAILABLE, with CONFIG, or with the refusal "not found". */
  async call<Answer>(
    path: string,
    body: object,
    signal: AbortSignal,
    sinceMs = performance.now(),
  ): Promise<Reply<Answer>> {
    const deadlineMs = sinceMs + this.#patience.timeoutMs
    const backoff = new Backoff(RETRY)
    const failures = new Map<string, string>()
    for (let attempt = 1; ; attempt++) {
      const endpoint = this.endpoints[this.#current]
      try {
        return { answer: await this.ask<Answer>(endpoint, path, body, signal), isRepeat: attempt > 1 }
      } catch (error) {
        signal.throwIfAborted()
        if (error instanceof UpsinkError || isNotFound(error)) throw error
        failures.set(endpoint.url, messageOf(error))
        this.#leave(endpoint)
      }
      if (performance.now() >= deadlineMs && attempt >= this.endpoints.length) {
        const causes = [...failures].map(([url, cause]) => `${url}: ${cause}`).join('; ')
        throw new UpsinkError('UNAVAILABLE', `Cannot reach etcd (${causes}).`)
      }
      if (attempt % this.endpoints.length === 0) await backoff.wait(signal)
    }
  }

  /** One attempt at one member, after a sign-in if need be. */
  async ask<Answer>(endpoint: Endpoint, path: string, body: object, signal: AbortSignal): Promise<Answer> {
    signal.throwIfAborted()
    for (let isFirst = true; ; isFirst = false) {
      const signIn = this.#signIn(endpoint)
      const token = await signIn
      try {
        return await within(this.#patience.attemptMs, signal, (limit) => endpoint.call(path, body, token, limit))
      } catch (error) {
        const isStale = error instanceof EtcdRefusal && STALE_TOKEN.test(error.message)
        if (!isStale || this.#settings.username === undefined) throw this.#explain(error)
        if (this.#token === signIn) this.#token = undefined
        if (!isFirst) throw error
      }
    }
  }

  /** Makes one attempt. It breaks when calls leave its member, since that may have frozen. */
  async *stream<Answer>(path: string, body: object, signal: AbortSignal): AsyncIterable<Answer> {
    const endpoint = this.endpoints[this.#current]
    yield* endpoint.stream<Answer>(path, body, await this.#signIn(endpoint), signal)
  }

  close(): void {
    for (const endpoint of this.endpoints) endpoint.disconnect()
  }

  #leave(endpoint: Endpoint): void {
    if (endpoint !== this.endpoints[this.#current]) return
    this.#current = (this.#current + 1) % this.endpoints.length
    endpoint.disconnect()
  }

  #signIn(endpoint: Endpoint): Promise<string | undefined> {
    this.#token ??= this.#authenticate(endpoint).catch((error) => {
      this.#token = undefined
      throw this.#explain(error)
    })
    return this.#token
  }

  async #authenticate(endpoint: Endpoint): Promise<string | undefined> {
    const { username: name, password } = this.#settings
    if (name === undefined) return undefined
    try {
      const limit = AbortSignal.timeout(Math.max(SIGN_IN_MS, this.#patience.attemptMs))
      return (await endpoint.call<{ token: string }>('auth/authenticate', { name, password }, undefined, limit)).token
    } catch (error) {
      // Clients get their credentials before a cluster can start to ask for them.
      if (error instanceof EtcdRefusal && error.message.includes('authentication is not enabled')) return undefined
      throw error
    }
  }

  /** What no other member and no later attempt would answer differently is a fault of the config. */
  #explain(error: unknown): unknown {
    const lasting = [STATUS.invalidArgument, STATUS.permissionDenied, STATUS.failedPrecondition, STATUS.unauthenticated]
    if (!(error instanceof EtcdRefusal) || !lasting.includes(error.status)) return error
    const advice = "Check the etcd username and password, and that the user may read and write the namespace's keys."
    return new UpsinkError('CONFIG', `etcd refused the call: ${error.message}. ${advice}`)
  }
}

export function isNotFound(error: unknown): boolean {
  return error instanceof EtcdRefusal && error.status === STATUS.notFound
}

/** `AbortSignal.any` would leave something on a long-lived signal for every call. */
async function within<T>(limitMs: number, signal: AbortSignal, task: (limit: AbortSignal) => Promise<T>): Promise<T> {
  signal.throwIfAborted()
  const limit = new AbortController()
  const abort = (): void => limit.abort()
  const timer = setTimeout(abort, limitMs)
  signal.addEventListener('abort', abort)
  try {
    return await task(limit.signal)
  } catch (error) {
    throw limit.signal.aborted ? new Error(`no answer in ${Math.round(limitMs)} ms`) : error
  } finally {
    clearTimeout(timer)
    signal.removeEventListener('abort', abort)
  }
}
