import { Agent, type ClientRequest, type IncomingMessage, type OutgoingHttpHeaders, request } from 'node:http'
import { text } from 'node:stream/consumers'
import { type ErrorCode, messageOf, UpsinkError } from '../support/errors.ts'
import type { ServerSettings } from './config.ts'

export interface Call {
  readonly method?: string
  /** With its query, and percent-encoded. It is sent as it is, so that a key of ".." stays a key. */
  readonly path: string
  readonly headers?: OutgoingHttpHeaders
  readonly body?: Buffer | string | undefined
  /** Also breaks off the answer. */
  readonly signal?: AbortSignal | undefined
  /** How long the answer may take to begin. */
  readonly patienceMs?: number | undefined
}

/** The cause of a `NoAnswer` that comes of `patienceMs`. */
export const SILENCE = new Error('it is silent')

/** No answer came: the server is down, or is not the one that it should be. */
export class NoAnswer extends UpsinkError {
  constructor(url: string, cause: unknown) {
    const reason = messageOf(cause) || (cause as NodeJS.ErrnoException).code
    super('STOPPED', `No service answers at ${url}: ${reason}`, { cause })
  }
}

/** The server answered with an error. */
export class Refused extends UpsinkError {
  readonly status: number

  constructor(status: number, code: ErrorCode, message: string) {
    super(code, message)
    this.status = status
  }
}

/** Under the server's own five seconds, so that a connection is never taken up again just as it is closed. */
const IDLE_CONNECTION_MS = 4000
const POOLING = { keepAlive: true, timeout: IDLE_CONNECTION_MS }

/**
 * Calls servers that run under these settings, with their token and their TLS: for commands, and for instances among
 * themselves. It uses node:http, since `fetch` gives up on an answer that takes minutes.
 */
export class Caller {
  readonly #token: string | undefined
  readonly #agent: Agent

  private constructor(token: string | undefined, agent: Agent) {
    this.#token = token
    this.#agent = agent
  }

  static async create({ token, tls }: Pick<ServerSettings, 'token' | 'tls'>): Promise<Caller> {
    if (!tls) return new Caller(token, new Agent(POOLING))
    const [https, { callerTrust }] = await Promise.all([import('node:https'), import('./tls.ts')])
    return new Caller(token, new https.Agent({ ...POOLING, ...(await callerTrust(tls)) }))
  }

  /** For a server that runs under another config. `ca` holds the authorities to trust, as PEM, in place of Node's own. */
  static async ofAnother(url: string, token: string | undefined, ca: string | undefined): Promise<Caller> {
    if (new URL(url).protocol === 'http:') return new Caller(token, new Agent(POOLING))
    return new Caller(token, new (await import('node:https')).Agent({ ...POOLING, ca }))
  }

  /** Gives the answer whatever its status. The caller reads it to its end, or destroys it. */
  async send(url: string, call: Call): Promise<IncomingMessage> {
    const { method = 'GET', path, body, signal, patienceMs } = call
    const headers =
      this.#token === undefined ? call.headers : { ...call.headers, authorization: `Bearer ${this.#token}` }
    let timer: NodeJS.Timeout | undefined
    try {
      const { protocol, hostname, port } = new URL(url)
      const host = hostname.replace(/^\[|\]$/g, '')
      signal?.throwIfAborted()
      const sent = request({ protocol, host, port, method, path, headers, agent: this.#agent })
      if (signal) breakOffOn(signal, sent)
      if (patienceMs) timer = setTimeout(() => sent.destroy(SILENCE), patienceMs)
      // A failure after the answer has begun reaches whoever reads that.
      return await new Promise((resolve, reject) => sent.on('response', resolve).on('error', reject).end(body))
    } catch (error) {
      signal?.throwIfAborted()
      throw new NoAnswer(url, error)
    } finally {
      clearTimeout(timer)
    }
  }

  /** As `send`, but an error's answer is thrown, with the code and the message that the server gave it. */
  async call(url: string, call: Call): Promise<IncomingMessage> {
    const response = await this.send(url, call)
    if ((response.statusCode as number) < 300) return response
    throw await refusalIn(response, url)
  }

  close(): void {
    this.#agent.destroy()
  }
}

/** Node's own `signal` also breaks off an answer that has all arrived, and the error then goes to a socket with no listener. */
function breakOffOn(signal: AbortSignal, sent: ClientRequest): void {
  let answer: IncomingMessage | undefined
  const breakOff = (): void => {
    if (!answer?.complete) sent.destroy(new Error(messageOf(signal.reason), { cause: signal.reason }))
  }
  signal.addEventListener('abort', breakOff)
  sent.on('close', () => signal.removeEventListener('abort', breakOff))
  sent.on('response', (response) => {
    answer = response
  })
}

async function refusalIn(response: IncomingMessage, url: string): Promise<Refused> {
  const status = response.statusCode as number
  const { error, code }: { error?: unknown; code?: ErrorCode } = await text(response)
    .then((body) => JSON.parse(body) ?? {})
    .catch(() => ({}))
  if (typeof error !== 'string')
    return new Refused(status, 'STOPPED', `${url} answers ${status}, and not as upsink does.`)
  return new Refused(status, code ?? (status === 400 || status === 401 ? 'CONFIG' : 'STOPPED'), error)
}
