import type { Socket } from 'node:net'
import type { TLSSocket } from 'node:tls'
import { messageOf } from '../../../src/support/errors.ts'
import type { KafkaConnection } from '../config.ts'
import { type Calls, exchangeFor } from './calls.ts'
import { Refusal } from './errors.ts'
import { type Address, connectFramed } from './framed-socket.ts'
import { type Api, type ApiVersions, type KafkajsConnection, quietConnection } from './kafkajs.ts'
import { saslOptions, tlsOptions } from './security.ts'
import { answerIn, frameOf, type OwnRequest } from './wire.ts'

const CONNECT_TIMEOUT_MS = 10_000
const REQUEST_TIMEOUT_MS = 40_000
const REAUTHENTICATE_EARLY_MS = 2000
const SASL_REFUSALS = ['SASL_AUTHENTICATION_FAILED', 'UNSUPPORTED_SASL_MECHANISM', 'ILLEGAL_SASL_STATE']

/** The way into one cluster, shared by all the connections of a source or a destination. */
export class Access {
  readonly settings: KafkaConnection
  readonly sasl: object | undefined
  /** Once the settings have worked, a broker that turns them down is more likely unwell than they are wrong. */
  hasWorked = false

  constructor(settings: KafkaConnection) {
    this.settings = settings
    this.sasl = saslOptions(settings)
  }
}

export function describeAddress({ host, port }: Address): string {
  return host.includes(':') ? `[${host}]:${port}` : `${host}:${port}`
}

/** One connection to one broker, which answers in order. Once it breaks it stays broken, and all its requests reject. */
export class Link {
  /** Resolves once it is connected and signed in. */
  readonly ready: Promise<this>
  readonly versions: ApiVersions = {}
  readonly #access: Access
  readonly #broker: string
  readonly #connection: KafkajsConnection
  readonly #waiting = new Set<(failure: Error) => void>()
  #socket: Socket | undefined
  #wasAccepted = false
  #failure: Error | undefined

  constructor(access: Access, address: Address) {
    this.#access = access
    this.#broker = describeAddress(address)
    this.#connection = quietConnection({
      ...address,
      clientId: access.settings['client-id'],
      sasl: access.sasl,
      connectionTimeout: CONNECT_TIMEOUT_MS,
      reauthenticationThreshold: REAUTHENTICATE_EARLY_MS,
      socketFactory: ({ onConnect }) => this.#dial(address, onConnect),
    })
    this.#watchSignIn()
    this.ready = this.#guard(() => this.#greet().catch((error: Error) => this.#fail(error))).then(() => this)
  }

  get isBroken(): boolean {
    return this.#failure !== undefined
  }

  speaks(apiKey: number, version: number): boolean {
    return this.versions[apiKey]?.minVersion <= version && version <= this.versions[apiKey].maxVersion
  }

  /** `about` names the topic, group or transaction in errors. */
  call<Name extends keyof Calls>(name: Name, fields: Calls[Name][0], about: string): Promise<Calls[Name][1]> {
    const exchange = exchangeFor(name, fields, about)
    return this.#send(exchange.request, () => this.#connection.send(exchange) as Promise<Calls[Name][1]>)
  }

  request<Answer>(own: OwnRequest<Answer>): Promise<Answer> {
    return this.#send(own, async () => {
      const answer = answerIn(own, (await this.#enqueue(own)).payload)
      this.#connection.requestQueue.maybeThrottle(answer.clientSideThrottleTime)
      return answer
    })
  }

  #enqueue(own: OwnRequest<unknown>): Promise<{ readonly payload: Buffer }> {
    if (this.#failure) throw this.#failure
    const socket = this.#socket as Socket
    const correlationId = this.#connection.nextCorrelationId()
    const frame = frameOf(own, correlationId, this.#access.settings['client-id'])
    const sendRequest = (): void => {
      socket.cork()
      for (const part of frame) socket.write(part)
      socket.uncork()
    }
    return new Promise((resolve, reject) => {
      const entry = { ...own, correlationId, resolve, reject }
      this.#connection.requestQueue.push({ entry, expectResponse: true, sendRequest })
    })
  }

  close(): void {
    this.#fail(new Error(`the connection to Kafka at ${this.#broker} was closed`))
  }

  #dial(address: Address, onConnect: () => void): Socket {
    const onFrame = (frame: Buffer): void => {
      const answer = { correlationId: frame.readInt32BE(0), size: frame.length, payload: frame.subarray(4) }
      this.#connection.requestQueue.fulfillRequest(answer)
    }
    try {
      this.#socket = connectFramed(address, tlsOptions(this.#access.settings), onConnect, onFrame)
    } catch (error) {
      this.#fail(error as Error)
      throw error
    }
    this.#socket.once('connect', () => {
      this.#wasAccepted = true
    })
    const onEnd = (): void => this.#fail(this.#lost('it closed the connection'))
    return this.#socket.on('end', onEnd).on('error', (error) => this.#fail(this.#explain(error)))
  }

  async #greet(): Promise<void> {
    const connection = this.#connection
    await connection.connect().catch((error: Error) => Promise.reject(this.#lost(error.message)))
    const answer = await connection.send(exchangeFor('ApiVersions', {}, this.#broker))
    for (const range of (answer as Calls['ApiVersions'][1]).apiVersions) this.versions[range.apiKey] = range
    connection.setVersions(this.versions)
    connection.setSupportAuthenticationProtocol(true)
    await connection.authenticate()
  }

  /** kafkajs reports wrong credentials and a connection lost while signing in as the same error. */
  #watchSignIn(): void {
    const send = this.#connection.send.bind(this.#connection)
    this.#connection.send = (exchange) =>
      send(exchange).catch((error: Error & { type?: string }) => {
        if (SASL_REFUSALS.includes(error.type ?? '')) {
          const sign = `Kafka at ${this.#broker} refused SASL ${this.#access.settings.sasl?.mechanism}`
          this.#fail(new Refusal(`${sign} (${error.message}). Check the sasl settings.`))
        }
        throw error
      })
  }

  async #send<Answer>({ apiName, apiKey, apiVersion }: Api, exchange: () => Promise<Answer>): Promise<Answer> {
    if (!this.speaks(apiKey, apiVersion)) {
      throw new Refusal(`${this.#broker} does not speak ${apiName} version ${apiVersion}. Use Kafka 2.4 or later.`)
    }
    return this.#guard(async () => {
      // Signs in again if the session is about to end.
      if (this.#access.sasl) await this.#connection.authenticate().catch((error: Error) => this.#fail(error))
      const answer = await exchange()
      this.#access.hasWorked = true
      return answer
    })
  }

  /** Ends the work when the link breaks, and breaks the link when the work takes too long. */
  #guard<T>(work: () => Promise<T>): Promise<T> {
    if (this.#failure) return Promise.reject(this.#failure)
    const timer = setTimeout(() => this.#fail(this.#lost('it gave no answer in time')), REQUEST_TIMEOUT_MS)
    return new Promise<T>((resolve, reject) => {
      this.#waiting.add(reject)
      work()
        .then(resolve, reject)
        .finally(() => this.#waiting.delete(reject))
    }).finally(() => clearTimeout(timer))
  }

  #fail(cause: Error): void {
    if (this.#failure) return
    const failure = cause instanceof Refusal && this.#access.hasWorked ? new Error(cause.message) : cause
    this.#failure = failure
    for (const reject of this.#waiting) reject(failure)
    this.#connection.requestQueue.rejectAll(failure)
    this.#connection.requestQueue.destroy()
    // Only an error makes kafkajs clear its connect timer.
    this.#socket?.destroy(failure)
  }

  #explain(error: NodeJS.ErrnoException & { reason?: string }): Error {
    const isTls = (this.#socket as TLSSocket).authorizationError || error.code?.startsWith('ERR_SSL_')
    if (!isTls) return this.#lost(messageOf(error) || String(error.code))
    return new Refusal(
      `TLS with Kafka at ${this.#broker} failed: ${error.reason ?? error.message}. Check the tls settings.`,
    )
  }

  #lost(cause: string): Error {
    const mayBeSettings = this.#wasAccepted && !this.#access.hasWorked
    const hint = mayBeSettings ? ' (do the tls and sasl settings fit this listener?)' : ''
    return new Error(`no connection to Kafka at ${this.#broker}: ${cause}${hint}`)
  }
}
