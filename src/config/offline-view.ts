import { formatOptionProblems } from '../../connectors/formats/catalog.ts'
import type { ConfigView } from './config-file.ts'

export type Fields = Record<string, unknown>

/** Nothing connects to these, but the schema asks for them. */
export const NO_KAFKA = { brokers: ['unused.invalid:1'] }
const NO_REGISTRY = { url: 'http://unused.invalid' }

/** The sections that say where and as what a process runs, and what it serves beside its sinks. */
export const OF_THE_PROCESS = ['kafka', 'server', 'cluster', 'quorum', 'hazelcast', 'coordination', 'maps']
/** A map's settings that need other members. */
const OF_MEMBERS = [
  'backup-count',
  'async-backup-count',
  'read-backup-data',
  'merge-policy',
  'quorum-ref',
  'near-cache',
  'partition-lost-listeners',
]
const ADDRESSES = ['url', 'brokers', 'members']
/** The settings that hold an address or a secret, at any depth. */
const CONNECTING = [
  ...ADDRESSES,
  'registry',
  'credentials',
  'ca-file',
  'headers',
  'tls',
  'sasl',
  'token',
  'username',
  'password',
]

export function isFields(value: unknown): value is Fields {
  return typeof value === 'object' && value !== null && Object.getPrototypeOf(value) === Object.prototype
}

export function mapValues(fields: Fields, change: (value: unknown, name: string) => unknown): Fields {
  return Object.fromEntries(Object.entries(fields).map(([name, value]) => [name, change(value, name)]))
}

export function without(fields: Fields, names: readonly string[]): Fields {
  return Object.fromEntries(Object.entries(fields).filter(([name]) => !names.includes(name)))
}

/** A sink's map as one process can hold it. Hazelcast's classes cannot run here, so a map of that engine is a plain one. */
export function loneMap(map: Fields): Fields {
  return map.engine === 'hazelcast' ? {} : without(map, OF_MEMBERS)
}

/** A sink's source, with a registry that is never asked if its format needs one. */
export function withoutRegistry(source: Fields): Fields {
  const needsOne = formatOptionProblems({ format: String(source.format) }).some(({ option }) => option === 'registry')
  return needsOne ? { ...source, registry: NO_REGISTRY } : source
}

/** Each address whose variable is not set gets a host of its own, so that no two seem to be the same place. */
export function withStandIns(given: unknown): unknown {
  let hosts = 0
  const walk = (value: unknown, name: string, isPostgres: boolean): unknown => {
    if (Array.isArray(value)) return value.map((item) => walk(item, name, isPostgres))
    if (isFields(value)) {
      const isOfPostgres = isPostgres || value.type === 'postgres' || value['class-name'] === 'postgres'
      return mapValues(value, (field, inner) => walk(field, inner, isOfPostgres))
    }
    if (typeof value !== 'string' || !value.includes('${') || !ADDRESSES.includes(name)) return value
    const scheme = name === 'url' ? (isPostgres ? 'postgres://' : 'http://') : ''
    return `${scheme}unused-${++hosts}.invalid:1`
  }
  return walk(given, '', false)
}

/** The whole config, for a test that connects to nothing and so needs no address and no secret. */
export const OFFLINE_VIEW: ConfigView = {
  of: (given) => withStandIns(offline(given)),
  uses([section, ...rest]) {
    if (section === 'state') return rest[0] !== 'dir'
    // A sink's or a context's own name says nothing.
    return !OF_THE_PROCESS.includes(section) && !rest.slice(1).some((key) => CONNECTING.includes(key))
  },
}

/** For a config that is an object already, and so has no variables. */
export function offline(given: unknown): unknown {
  if (!isFields(given) || !isFields(given.sinks)) return given
  const sinks = mapValues(given.sinks, (sink) => {
    if (!isFields(sink) || !isFields(sink.source)) return sink
    return { ...sink, source: withoutRegistry(sink.source), map: isFields(sink.map) ? loneMap(sink.map) : sink.map }
  })
  return { ...without(given, OF_THE_PROCESS), kafka: NO_KAFKA, sinks }
}
