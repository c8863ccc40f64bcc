import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { existsSync } from 'node:fs'
import { type IncomingMessage, request } from 'node:http'
import { join, resolve } from 'node:path'
import { createInterface } from 'node:readline'
import { json } from 'node:stream/consumers'
import type { ParsedConfig } from '../config/schema.ts'
import { serverSchema } from '../server/config.ts'
import { urlOf } from '../server/listener.ts'
import { Service } from '../service/service.ts'
import { type ErrorCode, hasCode, messageOf, UpsinkError } from '../support/errors.ts'
import { loadServiceConfig } from './service-config.ts'

const ANY_ADDRESS: Readonly<Record<string, string>> = { '0.0.0.0': '127.0.0.1', '::': '::1' }

/** Calls the HTTP routes of a service. */
export class ServiceClient {
  readonly config: ParsedConfig
  /** Set where no service was running, so that this process opened the state itself. */
  readonly offline: Service | undefined
  readonly #url: string
  readonly #token: string | undefined

  constructor(config: ParsedConfig, url: string, token: string | undefined, offline?: Service) {
    this.config = config
    this.offline = offline
    this.#url = url
    this.#token = token
  }

  /** The path's parts follow `/sinks`. It uses node:http, since `fetch` gives up on an answer that takes minutes. */
  async call(method: string, path: readonly string[], query: Record<string, string> = {}): Promise<IncomingMessage> {
    const url = `${this.#url}/sinks/${path.map(encodeURIComponent).join('/')}?${new URLSearchParams(query)}`
    const headers = this.#token === undefined ? {} : { authorization: `Bearer ${this.#token}` }
    const [response] = (await once(request(url, { method, headers }).end(), 'response').catch((error: unknown) => {
      throw new UpsinkError(
        'STOPPED',
        `The state is in use, but no service answers at ${this.#url}: ${messageOf(error)}`,
      )
    })) as [IncomingMessage]
    if (response.statusCode === 200) return response
    const { error, code = 'STOPPED' } = (await json(response)) as { error: string; code?: ErrorCode }
    throw new UpsinkError(code, error)
  }

  async *lines(method: string, path: readonly string[]): AsyncGenerator<string> {
    const response = await this.call(method, path)
    try {
      yield* createInterface({ input: response })
    } catch (error) {
      throw new UpsinkError('STOPPED', `The answer broke off (${messageOf(error)}); the service's log says why.`)
    }
  }
}

/**
 * Runs a command on the service that has the config's state. If none has, the state is opened here, with no source,
 * behind a server of its own, so that each command is written once.
 */
export async function withService(
  path: string,
  sink: string | undefined,
  work: (client: ServiceClient) => Promise<void>,
): Promise<void> {
  const config = await loadServiceConfig(path)
  const names = Object.keys(config.sinks)
  if (sink !== undefined && !names.includes(sink))
    throw new UpsinkError('CONFIG', `There is no sink ${sink}; the config has ${names.join(', ')}.`)
  const wanted = sink === undefined ? names : [sink]
  const missing = wanted.find((name) => !existsSync(join(config.state.dir, name)))
  if (missing)
    throw new UpsinkError(
      'CONFIG',
      `The sink ${missing} has no state in ${resolve(config.state.dir)}: it has not run there.`,
    )

  const server = serverSchema.parse({ port: 0, token: randomUUID() })
  const sinks = Object.fromEntries(wanted.map((name) => [name, config.sinks[name]]))
  const offline = await Service.start({ ...config, sinks, server, log: { level: 'warn' } }, { isOffline: true }).catch(
    (error: unknown) => {
      if (!hasCode(error, 'CONFLICT')) throw error
    },
  )
  const { host, port, token } = config.server
  if (!offline) return work(new ServiceClient(config, urlOf(ANY_ADDRESS[host] ?? host, port), token))
  await work(new ServiceClient(config, offline.url as string, server.token, offline)).finally(() => offline.close())
}
