import { randomUUID } from 'node:crypto'
import { existsSync, readdirSync } from 'node:fs'
import type { IncomingMessage, OutgoingHttpHeaders } from 'node:http'
import { join, resolve } from 'node:path'
import { text } from 'node:stream/consumers'
import { brokeOff, linesOf } from '../client/answer-lines.ts'
import { Caller, NoAnswer } from '../server/caller.ts'
import { type ServerSettings, serverSchema } from '../server/config.ts'
import { urlOf } from '../server/listener.ts'
import type { Service } from '../service/service.ts'
import { StateFolder } from '../state/state-folder.ts'
import { hasCode, UpsinkError } from '../support/errors.ts'
import { type CallerConfig, loadCallerConfig, requireSink, type ServiceConfig } from './service-config.ts'

const ANY_ADDRESS: Readonly<Record<string, string>> = { '0.0.0.0': '127.0.0.1', '::': '::1' }
/** A table takes its columns' widths from its first page. */
const PAGE_LINES = 1000
const PAGE_BYTES = 2 ** 20

export type Query = Readonly<Record<string, string | number | readonly string[] | undefined>>

type Work = (client: ServiceClient) => Promise<void>

/** Calls the HTTP routes of a service. */
export class ServiceClient {
  readonly config: ServiceConfig
  /** Set where no service was running, so that this process opened the state itself. */
  readonly offline: Service | undefined
  readonly #url: string
  readonly #caller: Caller

  constructor(config: ServiceConfig, url: string, caller: Caller, offline?: Service) {
    this.config = config
    this.offline = offline
    this.#url = url
    this.#caller = caller
  }

  isMap(name: string): boolean {
    return Object.hasOwn(this.config.maps, name)
  }

  /** The path's parts follow `/sinks`, or `/maps` if the first names a standalone map. */
  async call(
    method: string,
    parts: readonly string[],
    query: Query = {},
    headers: OutgoingHttpHeaders = {},
  ): Promise<IncomingMessage> {
    const search = new URLSearchParams()
    for (const [name, values = []] of Object.entries(query))
      for (const value of [values].flat()) search.append(name, String(value))
    const path = `/${[this.isMap(parts[0]) ? 'maps' : 'sinks', ...parts].map(encodeURIComponent).join('/')}?${search}`
    return this.#caller.call(this.#url, { method, path, headers }).catch((error: unknown) => {
      if (!(error instanceof NoAnswer)) throw error
      const why =
        this.config.cluster.enabled || this.isMap(parts[0]) || Object.keys(this.config.sinks).length === 0
          ? "A cluster, or a standalone map, needs this config's instance to be running."
          : `Yet ${resolve(this.config.state.dir)} is in use: by another command, or under other server settings.`
      throw new UpsinkError('STOPPED', `${error.message}. ${why}`, { cause: error })
    })
  }

  /** An answer of one line. */
  async line(method: string, parts: readonly string[], query?: Query): Promise<string> {
    return (await text(await this.call(method, parts, query)).catch(brokeOff)).trimEnd()
  }

  /** An answer of many lines. */
  async *pages(method: string, parts: readonly string[], query?: Query): AsyncGenerator<string[]> {
    let page: string[] = []
    let bytes = 0
    for await (const lines of linesOf(await this.call(method, parts, query))) {
      page = page.concat(lines.map(String))
      for (const line of lines) bytes += line.length
      if (page.length < PAGE_LINES && bytes < PAGE_BYTES) continue
      yield page
      page = []
      bytes = 0
    }
    if (page.length > 0) yield page
  }
}

/**
 * Runs a command on the service that has the config's state. If none has, the state is opened here, with no source,
 * behind a server of its own, so that each command is written once. A cluster's state is no one instance's to open.
 */
export async function withService(path: string, sink: string | undefined, work: Work): Promise<void> {
  await serve(await loadCallerConfig(path), sink, work)
}

/** For a command that also takes a standalone map, which only a running service has open. */
export async function withSinkOrMap(path: string, name: string | undefined, work: Work): Promise<void> {
  const config = await loadCallerConfig(path)
  const needsMaps = name === undefined ? Object.keys(config.sinks).length === 0 : Object.hasOwn(config.maps, name)
  if (!needsMaps) return serve(config, name, work)
  await work(new ServiceClient(config, addressOf(config.server), await Caller.create(config.server)))
}

async function serve(config: CallerConfig, sink: string | undefined, work: Work): Promise<void> {
  if (sink !== undefined) requireSink(config, sink)
  const own = serverSchema.parse({ port: 0, token: randomUUID(), limits: { 'slow-client': '1d' } })
  const offline = config.cluster.enabled ? undefined : await openOffline(config, sink, own)
  try {
    const caller = await Caller.create(offline ? own : config.server)
    await work(new ServiceClient(config, offline?.url ?? addressOf(config.server), caller, offline))
  } finally {
    await offline?.close()
  }
}

function addressOf({ host, port, tls }: ServerSettings): string {
  if (port > 0) return urlOf(ANY_ADDRESS[host] ?? host, port, tls)
  throw new UpsinkError('CONFIG', 'With server.port 0, commands cannot find the running service. Give it a fixed port.')
}

/** Gives nothing if the state is in use. */
async function openOffline(
  config: CallerConfig,
  sink: string | undefined,
  server: ServerSettings,
): Promise<Service | undefined> {
  const { dir } = config.state
  const wanted = sink === undefined ? Object.keys(config.sinks) : [sink]
  if (wanted.length === 0) throw new UpsinkError('CONFIG', 'The config has no sinks.')
  const found = wanted.filter((name) => existsSync(join(dir, name)) && readdirSync(join(dir, name)).length > 0)
  if (found.length === 0)
    throw new UpsinkError('CONFIG', `The sink ${wanted[0]} has no state in ${resolve(dir)}: it has not run there.`)
  try {
    // A call to a running service need not load a service of its own.
    await (await StateFolder.open(dir)).close()
    if (config.lack) throw config.lack
    const { Service } = await import('../service/service.ts')
    const sinks = Object.fromEntries(found.map((name) => [name, config.sinks[name]]))
    return await Service.start({ ...config, sinks, server, log: { level: 'warn' } }, { isOffline: true })
  } catch (error) {
    if (hasCode(error, 'CONFLICT')) return undefined
    throw error
  }
}
