import { formatOptionProblems } from '../../connectors/formats/catalog.ts'
import type { ConfigView } from './config-file.ts'

export type Fields = Record<string, unknown>

/** Nothing connects to these, but the schema asks for them. */
export const NO_KAFKA = { brokers: ['unused.invalid:1'] }
const NO_REGISTRY = { url: 'http://unused.invalid' }

/** The sections that say where and as what a process runs. */
const OF_THE_PROCESS = ['kafka', 'server', 'cluster', 'coordination']
/** The settings that hold an address or a secret, at any depth. */
const CONNECTING = ['registry', 'url', 'brokers', 'members', 'headers', 'tls', 'sasl', 'token', 'username', 'password']

export function isFields(value: unknown): value is Fields {
  return typeof value === 'object' && value !== null && Object.getPrototypeOf(value) === Object.prototype
}

/** A sink's source, with a registry that is never asked if its format needs one. */
export function withoutRegistry(source: Fields): Fields {
  const needsOne = formatOptionProblems({ format: String(source.format) }).some(({ option }) => option === 'registry')
  return needsOne ? { ...source, registry: NO_REGISTRY } : source
}

/** Each address whose variable is not set gets a host of its own, so that no two seem to be the same place. */
function withStandIns(given: unknown): unknown {
  let hosts = 0
  const standIn = (value: unknown, address: (host: string) => string): unknown => {
    if (Array.isArray(value)) return value.map((item) => standIn(item, address))
    return typeof value === 'string' && value.includes('${') ? address(`unused-${++hosts}.invalid:1`) : value
  }
  const walk = (value: unknown): unknown => {
    if (!isFields(value)) return value
    const scheme = value.type === 'postgres' ? 'postgres' : 'http'
    const fields = Object.entries(value).map(([name, field]) => {
      if (name === 'url') return [name, standIn(field, (host) => `${scheme}://${host}`)]
      if (name === 'brokers' || name === 'members') return [name, standIn(field, (host) => host)]
      if (name === 'source' && isFields(field)) return [name, withoutRegistry(field)]
      // These are the user's own objects.
      return [name, name === 'destination' || name === 'observer' ? field : walk(field)]
    })
    return Object.fromEntries(fields)
  }
  return walk(given)
}

/** The whole config, for a test that connects to nothing and so needs no address and no secret. */
export const OFFLINE_VIEW: ConfigView = {
  of(given) {
    if (!isFields(given)) return given
    const kept = Object.entries(given).filter(([section]) => !OF_THE_PROCESS.includes(section))
    return withStandIns({ ...Object.fromEntries(kept), kafka: NO_KAFKA })
  },
  uses([section, ...rest]) {
    if (section === 'state') return rest[0] !== 'dir'
    // A sink's or a context's own name says nothing.
    return !OF_THE_PROCESS.includes(section) && !rest.slice(1).some((key) => CONNECTING.includes(key))
  },
}
