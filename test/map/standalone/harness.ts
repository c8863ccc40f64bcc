import { once } from 'node:events'
import { type AddressInfo, connect, createServer, type Socket } from 'node:net'
import { onTestFinished } from 'vitest'
import { checkConfig, describeProblem } from '../../../src/config/schema.ts'
import { Service, type ServiceOptions } from '../../../src/service/service.ts'
import { copyAsIfKilled, scratchDir, toArray } from '../../support/scratch.ts'
import { logInto } from '../../support/tables.ts'

export const QUICK_RETRY = { base: '2ms', max: '20ms' }

export const newDir = () => scratchDir({ inMemory: true })

export async function startService(dir: string, given: any, options: ServiceOptions = {}) {
  const result = checkConfig({ ...given, state: { dir, ...given.state } })
  if ('problems' in result) throw new Error(result.problems.map(describeProblem).join('\n'))
  const service = await Service.start(result.config, { logger: logInto(), ...options })
  onTestFinished(() => service.close().catch(() => undefined))
  return service
}

/** The one map, `m`, of a service. */
export async function openMap(settings: any = {}, dir = newDir(), options: ServiceOptions = {}) {
  const service = await startService(dir, { maps: { m: settings } }, options)
  return Object.assign(service.map<any, any>('m'), { dir, stop: () => service.close() })
}

export async function contents(map: AsyncIterable<[any, any]>) {
  return Object.fromEntries(await toArray(map))
}

/** A map store that notes each call. `before` may delay a call, or fail it. */
export class NotingStore {
  readonly rows = new Map<any, any>()
  readonly calls: string[] = []
  before: (call: string) => unknown = () => undefined

  constructor(rows = {}) {
    for (const [key, value] of Object.entries(rows)) this.rows.set(key, value)
  }

  get writes() {
    return this.calls.filter((call) => !call.startsWith('load'))
  }

  async #note(call: string) {
    await this.before(call)
    this.calls.push(call)
  }

  async load(key: any) {
    const value = this.rows.get(key)
    await this.#note(`load ${key}`)
    return value
  }

  async loadAll(keys: any[]) {
    const entries = keys.map((key) => [key, this.rows.get(key)])
    await this.#note(`loadAll ${keys}`)
    return entries
  }

  async loadAllKeys() {
    await this.#note('loadAllKeys')
    return [...this.rows.keys()]
  }

  async store(key: any, value: any) {
    await this.storeAll([[key, value]])
  }

  async storeAll(entries: [any, any][]) {
    await this.#note(`store ${entries.map(([key, value]) => `${key}=${JSON.stringify(value)}`)}`)
    for (const [key, value] of entries) this.rows.set(key, value)
  }

  async delete(key: any) {
    await this.deleteAll([key])
  }

  async deleteAll(keys: any[]) {
    await this.#note(`delete ${keys}`)
    for (const key of keys) this.rows.delete(key)
  }
}

/** An address on loopback that outlasts the server behind it, and can be cut. */
export class Wire {
  url = ''
  /** The port that it leads to. */
  port: number | undefined
  isCut = false
  /** How many more answers are lost on their way back. */
  answersToLose = 0
  readonly #sockets = new Set<Socket>()

  static async open() {
    const wire = new Wire()
    const server = createServer((client) => wire.#relay(client))
    await once(server.listen(0, '127.0.0.1'), 'listening')
    wire.url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`
    onTestFinished(() => {
      server.close()
      wire.cut()
    })
    return wire
  }

  #relay(client: Socket) {
    if (this.isCut || this.port === undefined) return void client.destroy()
    const server = connect(this.port, '127.0.0.1')
    for (const [one, other] of [
      [client, server],
      [server, client],
    ]) {
      this.#sockets.add(one.setNoDelay())
      one.on('error', () => undefined).on('close', () => this.#sockets.delete(one) && other.destroy())
    }
    let isBatch = false
    client.on('data', (chunk) => {
      if (chunk.includes('POST /maps/')) isBatch = chunk.includes('/batches ')
      server.write(chunk)
    })
    server.on('data', (chunk) => {
      if (!isBatch || this.answersToLose === 0) return void client.write(chunk)
      this.answersToLose--
      client.destroy()
    })
  }

  cut() {
    this.isCut = true
    for (const socket of this.#sockets) socket.destroy()
  }

  mend() {
    this.isCut = false
  }
}

/** A service with a server and the map `m`, which other sites reach through its wire. */
export class Site {
  dir = newDir()
  wire!: Wire
  service!: Service
  targets: Record<string, Site> = {}
  settings: any = {}
  reference: any = {}
  target: any = {}
  options: ServiceOptions = {}
  token: string | undefined

  static async some(count: number, settings: any = { 'hot-restart': { enabled: true } }) {
    return Promise.all(
      Array.from({ length: count }, async () => Object.assign(new Site(), { wire: await Wire.open(), settings })),
    )
  }

  get map() {
    return this.service.map<any, any>('m')
  }

  async start(targets = this.targets, reference = this.reference) {
    Object.assign(this, { targets, reference })
    const each = (of: (site: Site) => object) =>
      Object.fromEntries(Object.entries(targets).map(([name, site]) => [name, of(site)]))
    this.service = await startService(
      this.dir,
      {
        server: { port: 0, token: this.token },
        'wan-replication': each(({ wire, token }) => ({ url: wire.url, token, retry: QUICK_RETRY, ...this.target })),
        maps: { m: { ...this.settings, 'wan-replication-ref': each(() => reference) } },
      },
      this.options,
    )
    this.wire.port = Number(new URL(this.service.url!).port)
    return this
  }

  async stop() {
    this.wire.port = undefined
    await this.service.close()
  }

  /** The next start has the disk as it is now. */
  keepAsIfKilled() {
    const copy = newDir()
    copyAsIfKilled(this.dir, copy)
    this.dir = copy
  }

  async restart() {
    await this.stop()
    await this.start()
  }
}

/** Resolves once no site has anything left to send. With a loop it never would. */
export async function settle(...sites: Site[]) {
  const progress = () => JSON.stringify(sites.map(({ map }) => map.status().received))
  for (let before = ''; before !== progress(); ) {
    before = progress()
    for (const { map } of sites) await map.delivered()
  }
}

/** Real time, which a test can move on. A sleeper that is due then wakes. */
export class SkippingClock {
  #skippedMs = 0
  readonly #sleepers = new Set<() => void>()

  nowMs = () => Date.now() + this.#skippedMs

  sleep = (durationMs: number, signal?: AbortSignal) =>
    new Promise<void>((resolve, reject) => {
      signal?.throwIfAborted()
      const dueMs = this.nowMs() + durationMs
      let timer: NodeJS.Timeout | undefined
      const end = (settle: () => void) => {
        clearTimeout(timer)
        this.#sleepers.delete(arm)
        signal?.removeEventListener('abort', abort)
        settle()
      }
      const abort = () => end(() => reject(signal?.reason))
      const arm = () => {
        clearTimeout(timer)
        timer = setTimeout(() => end(resolve), Math.max(0, dueMs - this.nowMs()))
      }
      signal?.addEventListener('abort', abort)
      this.#sleepers.add(arm)
      arm()
    })

  skip(durationMs: number) {
    this.#skippedMs += durationMs
    for (const arm of this.#sleepers) arm()
  }
}
