import type { Logger } from 'pino'
import { z } from 'zod'
import type { RowObject } from '../changelog/values.ts'
import { type NearCacheOptions, nearCacheSchema } from '../map/config/near-cache.ts'
import type { Extractor } from '../map/query/attribute.ts'
import { NearCache } from '../near-cache/near-cache.ts'
import { Caller } from '../server/caller.ts'
import type { Key } from '../service/key-values.ts'
import { systemClock } from '../support/clock.ts'
import { UpsinkError } from '../support/errors.ts'
import { createLog } from '../support/log.ts'
import { checkOptionNames } from '../support/option-names.ts'
import { Link } from './link.ts'
import type { Description } from './protocol.ts'
import { RemoteMap } from './remote-map.ts'

export { ExactNumber, type RowObject, stringifyValue, type Value } from '../changelog/values.ts'
export type * from '../map/map.ts'
export { type Predicate, Predicates, type Where } from '../map/query/predicate.ts'
export type { NearCacheStats } from '../near-cache/near-cache.ts'
export { type ErrorCode, UpsinkError } from '../support/errors.ts'
export type { Key, NearCacheOptions, RemoteMap }

export interface ClientOptions {
  /** The service's `server.token`. */
  readonly token?: string | undefined
  /** The authorities to trust, as PEM, in place of Node's own. */
  readonly ca?: string | undefined
  /** How long the server may be silent; 30 seconds by default. */
  readonly timeoutMs?: number | undefined
  readonly logger?: Logger | undefined
}

export interface RemoteMapOptions {
  /** In place of the `near-cache` in the service's config; false for none. */
  readonly 'near-cache'?: NearCacheOptions | false | undefined
  /** For listeners' filters, which run in this process. */
  readonly extractors?: Readonly<Record<string, Extractor<never, never>>> | undefined
}

/** Reads the sinks and maps of a service in another process. */
export class Client {
  readonly #link: Link
  readonly #maps: { close(): void }[] = []

  /** @internal */
  constructor(link: Link) {
    this.#link = link
  }

  /** A sink or a standalone map. Each call makes a near cache of its own, so keep the result. */
  async map<V = RowObject, K = Key>(name: string, options: RemoteMapOptions = {}): Promise<RemoteMap<V, K>> {
    checkOptionNames(options, ['near-cache', 'extractors'])
    const description: Description = JSON.parse(String((await this.#link.readAll(name, { read: 'describe' }))[0]))
    const map = new RemoteMap<V, K>(
      this.#link,
      name,
      description,
      (options.extractors ?? {}) as Record<string, Extractor>,
    )
    const given = options['near-cache'] ?? description.nearCache
    if (options['near-cache'] === undefined && description.nearCache?.eviction?.['comparator-class-name'])
      throw new UpsinkError(
        'CONFIG',
        `The near cache of ${name} has a comparator, which is code: give the client a near-cache of its own.`,
      )
    this.#maps.push(map)
    if (!given) return map
    const { data, error } = nearCacheSchema.safeParse(given)
    if (!data) throw new UpsinkError('CONFIG', `near-cache: ${z.prettifyError(error)}`)
    const { log } = this.#link
    await map.useNearCache((shape) => NearCache.open(data, { clock: systemClock, log, shape }, process.cwd()))
    return map
  }

  close(): void {
    for (const map of this.#maps.splice(0)) map.close()
    this.#link.close()
  }
}

/** Takes the URL of a service, or those of several instances of a cluster, which are tried in turn. */
export async function connect(urls: string | readonly string[], options: ClientOptions = {}): Promise<Client> {
  checkOptionNames(options, ['token', 'ca', 'timeoutMs', 'logger'])
  const { token, ca, timeoutMs = 30_000, logger = createLog('warn') } = options
  const parsed = [urls].flat().map((url) => (URL.canParse(url) ? new URL(url) : undefined))
  const isSound = (url: URL | undefined): url is URL =>
    url !== undefined &&
    /^https?:$/.test(url.protocol) &&
    url.href === `${url.origin}/` &&
    url.protocol === parsed[0]?.protocol
  if (parsed.length === 0 || !parsed.every(isSound))
    throw new UpsinkError(
      'CONFIG',
      'Expected URLs such as http://127.0.0.1:7878, all http or all https, with no path or user.',
    )
  if (!(timeoutMs > 0 && timeoutMs < 2 ** 31))
    throw new UpsinkError('CONFIG', 'timeoutMs must be above 0, and under 24 days.')
  const origins = parsed.map(({ origin }) => origin)
  return new Client(new Link(await Caller.ofAnother(origins[0], token, ca), origins, timeoutMs, logger))
}
