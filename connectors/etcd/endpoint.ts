// Node 20's fetch takes no certificates, so requests go through node:http and node:https.

import http, { type IncomingMessage } from 'node:http'
import https from 'node:https'
import type { ConnectionOptions } from 'node:tls'
import { messageOf, UpsinkError } from '../../src/support/errors.ts'
import { readTlsFiles } from '../tls-files.ts'
import type { EtcdSettings } from './config.ts'

const PROBE_AFTER_MS = 10_000

/** The gRPC statuses that callers tell apart. */
export const STATUS = {
  invalidArgument: 3,
  notFound: 5,
  permissionDenied: 7,
  failedPrecondition: 9,
  unauthenticated: 16,
}

/** An answer of etcd's that is an error. */
export class EtcdRefusal extends Error {
  readonly status: number

  constructor(status: number, message: string) {
    super(message)
    this.status = status
  }
}

interface Failure {
  readonly code?: number
  readonly grpc_code?: number
  readonly message?: string
}

/** A streaming call wraps each message in `result`, and its error in `error`; a plain call's error is the body. */
function unwrap<Answer>(text: string, httpStatus: number | undefined): Answer {
  let body: Failure & { result?: Answer; error?: Failure | string }
  try {
    body = JSON.parse(text)
  } catch {
    throw new Error(
      `HTTP ${httpStatus}, with a body that is not from etcd's JSON gateway: ${text.trim().slice(0, 120)}`,
    )
  }
  if (httpStatus === 200 && !body.error) return body.result ?? (body as Answer)
  const failure = typeof body.error === 'object' ? body.error : body
  throw new EtcdRefusal(failure.grpc_code ?? failure.code ?? 0, failure.message ?? `HTTP ${httpStatus}`)
}

/** One member's JSON gateway. */
export class Endpoint {
  readonly url: string
  readonly #settings: EtcdSettings
  #agent: http.Agent | undefined

  constructor(address: string, settings: EtcdSettings) {
    this.url = new URL(address.includes('://') ? address : `${settings.tls ? 'https' : 'http'}://${address}`).origin
    this.#settings = settings
  }

  async call<Answer>(path: string, body: object, token: string | undefined, signal: AbortSignal): Promise<Answer> {
    const response = await this.#send(path, body, token, signal)
    let text = ''
    for await (const chunk of response) text += chunk
    return unwrap(text, response.statusCode)
  }

  async *stream<Answer>(
    path: string,
    body: object,
    token: string | undefined,
    signal: AbortSignal,
  ): AsyncIterable<Answer> {
    const response = await this.#send(path, body, token, signal)
    // A watch can be silent for days, so only the socket can tell that its peer has gone.
    response.socket.setKeepAlive(true, PROBE_AFTER_MS)
    let rest = ''
    for await (const chunk of response as AsyncIterable<string>) {
      const lines = chunk.split('\n')
      lines[0] = rest + lines[0]
      rest = lines.pop() as string
      for (const line of lines) yield unwrap(line, response.statusCode)
    }
    if (rest !== '') yield unwrap(rest, response.statusCode)
  }

  /** Breaks all its requests. The next one reads the TLS files anew, so renewed certificates need no restart. */
  disconnect(): void {
    this.#agent?.destroy()
    this.#agent = undefined
  }

  #send(path: string, body: object, token: string | undefined, signal: AbortSignal): Promise<IncomingMessage> {
    // A member that is cut off from the rest must refuse, and end its watches, rather than stay silent.
    const headers = { 'grpc-metadata-hasleader': 'true', ...(token && { authorization: token }) }
    const transport = this.url.startsWith('https:') ? https : http
    return new Promise((resolve, reject) => {
      this.#agent ??= new transport.Agent({ keepAlive: true, ...this.#tlsOptions() })
      transport
        .request(`${this.url}/v3/${path}`, { method: 'POST', agent: this.#agent, headers, signal })
        .on('response', (response) => resolve(response.setEncoding('utf8')))
        .on('error', reject)
        .end(JSON.stringify(body))
    })
  }

  #tlsOptions(): ConnectionOptions {
    try {
      return this.#settings.tls ? readTlsFiles(this.#settings.tls) : {}
    } catch (error) {
      throw new UpsinkError('CONFIG', `Cannot use the tls files for etcd: ${messageOf(error)}.`)
    }
  }
}
