// The server's half of src/client/protocol.ts.

import { EventEmitter, on } from 'node:events'
import type { TableShape } from '../changelog/columns.ts'
import { parseValue, stringifyValue } from '../changelog/values.ts'
import { type Description, MOST_KEYS_AT_ONCE, type Read } from '../client/protocol.ts'
import type { MapConfig } from '../map/config/schema.ts'
import { ANY_KEY, encodeAnyKey } from '../map/keys.ts'
import type { ReadableMap } from '../map/map.ts'
import type { TableRow } from '../outbox/host.ts'
import { encodeKey, type Key } from '../service/key-values.ts'
import type { Service } from '../service/service.ts'
import type { Sink } from '../service/sink.ts'
import { hasCode, messageOf } from '../support/errors.ts'
import { eventText, startText } from './events.ts'
import { HttpError } from './responses.ts'
import { TableMap } from './table-map.ts'

const ENTRIES_AT_ONCE = 256

/** A sink's rows go out as the bytes that they are, and not through a schema that the service's own readers may have. */
interface Readable {
  readonly map: Pick<ReadableMap<unknown>, 'size' | 'page' | 'getEntryView' | 'addPartitionLostListener'>
  describe(): Promise<Description>
  get(key: Key): Promise<Buffer | string | undefined>
  rows(where: string | undefined): AsyncIterable<readonly TableRow[]>
}

function describe(
  kind: Description['kind'],
  shape: TableShape | undefined,
  isSettled: boolean,
  config?: MapConfig,
): Description {
  const cache = config?.['near-cache']
  // The client only needs to know that there is a comparator, which may be an object of this process.
  const eviction = cache?.eviction && {
    ...cache.eviction,
    'comparator-class-name': cache.eviction['comparator-class-name'] && 'some',
  }
  return {
    kind,
    shape: shape && { key: shape.key, types: [...shape.types] },
    isSettled,
    extractors: Object.keys(config?.attributes ?? {}),
    nearCache: cache && { ...cache, eviction },
  }
}

function readableSink(sink: Sink): Readable {
  const { table, fed } = sink
  return {
    map: new TableMap(sink),
    describe: async () => {
      const facts = await table.keyFacts()
      return describe('sinks', facts?.shape, facts?.isStringKey !== undefined, fed.config)
    },
    get: async (key) => {
      const shape = await table.knownShape()
      return shape && table.get(encodeKey(shape, key, false))
    },
    rows: (where) => table.pages({ where }),
  }
}

function readableMap(map: ReadableMap, config: MapConfig): Readable {
  return {
    map,
    describe: async () => describe('maps', ANY_KEY, true, config),
    get: async (key) => stringifyValue(await map.get(key)),
    async *rows(where) {
      let page: TableRow[] = []
      for await (const [key, value] of map.entries(where)) {
        if (page.push({ key: encodeAnyKey(key), row: Buffer.from(stringifyValue(value)) }) < ENTRIES_AT_ONCE) continue
        yield page
        page = []
      }
      yield page
    },
  }
}

function readableNamed(service: Service, name: string): Readable {
  const [sink, map] = [service.sinks.find((candidate) => candidate.name === name), service.maps.get(name)]
  if (sink) return readableSink(sink)
  if (map) return readableMap(map, service.config.maps[name])
  throw new HttpError(400, `There is no sink or map ${name}.`)
}

function oneLine(json: Buffer | string | undefined): string {
  return `${String(json ?? null).replace(/[\r\n]/g, ' ')}\n`
}

function parseRead(body: Buffer): Read {
  try {
    return { ...(parseValue(body) as Read) }
  } catch (error) {
    throw new HttpError(400, `The body is not a read of upsink/client: ${messageOf(error)}`)
  }
}

export async function* answerRead(service: Service, name: string, body: Buffer): AsyncGenerator<string> {
  const [readable, call] = [readableNamed(service, name), parseRead(body)]
  switch (call.read) {
    case 'describe':
      return yield oneLine(JSON.stringify(await readable.describe()))
    case 'size':
      return yield `${await readable.map.size()}\n`
    case 'page':
      return yield oneLine(stringifyValue(await readable.map.page({ ...call.query })))
    case 'view':
      return yield oneLine(stringifyValue(await readable.map.getEntryView(call.key as Key)))
    case 'get':
      return yield* answerGets(readable, call.keys)
    case 'rows':
      return yield* answerRows(readable, call.where)
    default:
      throw new HttpError(400, 'The body is not a read that this release knows.')
  }
}

async function* answerGets(readable: Readable, keys: readonly unknown[]): AsyncGenerator<string> {
  if (!Array.isArray(keys) || keys.length > MOST_KEYS_AT_ONCE)
    throw new HttpError(400, `A get takes a list of at most ${MOST_KEYS_AT_ONCE} keys.`)
  const refusal = (error: unknown): string => {
    if (!hasCode(error, 'CONFIG') && !hasCode(error, 'BAD_DATA')) throw error
    return `!${JSON.stringify(error.message)}\n`
  }
  const lines = await Promise.all(keys.map((key) => readable.get(key).then(oneLine, refusal)))
  for (let start = 0; start < lines.length; start += ENTRIES_AT_ONCE)
    yield lines.slice(start, start + ENTRIES_AT_ONCE).join('')
}

/** The description waits for the first row, by when the key is known. An empty line says that the search goes on. */
async function* answerRows(readable: Readable, where: string | undefined): AsyncGenerator<string> {
  let isDescribed = false
  for await (const page of readable.rows(where)) {
    const head = isDescribed || page.length === 0 ? '' : oneLine(JSON.stringify(await readable.describe()))
    isDescribed ||= page.length > 0
    yield `${head}${page.map(({ key, row }) => `${key.toString('base64')} ${oneLine(row)}`).join('')}` || '\n'
  }
}

export async function* lostEvents(service: Service, name: string, signal: AbortSignal): AsyncGenerator<string> {
  const losses = new EventEmitter()
  const heard = on(losses, 'lost', { signal })
  const listening = await readableNamed(service, name).map.addPartitionLostListener((event) =>
    losses.emit('lost', event),
  )
  try {
    yield startText('0')
    for await (const [{ partition = null }] of heard) yield eventText('0', JSON.stringify({ partition }))
  } finally {
    await listening.remove()
  }
}
