import type { TableShape } from '../../src/changelog/columns.ts'
import { parseRow } from '../../src/changelog/json-reader.ts'
import { KeyEncoder } from '../../src/changelog/key.ts'
import type { Destination, HeldRow } from '../../src/outbox/destination.ts'
import { abortable } from '../../src/outbox/waiting.ts'
import { hasCode, UpsinkError } from '../../src/support/errors.ts'
import { Cluster } from './cluster.ts'
import type { HazelcastConnection } from './config.ts'
import { FeedConnection, type LaneMemory } from './connection.ts'
import { identityOf, jsonOf, keyData } from './data.ts'
import { asOutage } from './errors.ts'
import { type Data, library } from './library.ts'
import { scanMap } from './scan.ts'

const NO_ROW = Buffer.from('{}')

export interface HazelcastDestinationOptions {
  readonly cluster: HazelcastConnection
  readonly map: string
  readonly evicts: boolean
}

/** A batch is not atomic, but every request can be repeated, so the map ends as if each had been applied once. */
export function createHazelcastDestination({
  cluster: settings,
  map,
  evicts,
}: HazelcastDestinationOptions): Destination {
  library()
  const cluster = Cluster.of(settings)
  const memories = new Map<string, LaneMemory>()
  return {
    guarantee: 'at-least-once',
    keepsMarks: true,
    ignoresPreviousRows: true,

    async connect(writer, signal) {
      const lane = JSON.stringify([writer.prefix, writer.shard, writer.lane])
      const memory = memories.get(lane) ?? {}
      memories.set(lane, memory)
      const connection = new FeedConnection(
        { cluster, map: writer.prefix + map, evicts, memory },
        await cluster.share(),
      )
      try {
        await abortable(connection.open(writer), signal)
        return connection
      } catch (error) {
        await connection.close()
        throw asOutage(error)
      }
    },

    async *rows(table, prefix) {
      const { link, release } = await cluster.share()
      const encoder = new KeyEncoder(table.key, 'key', { allowsNull: true })
      try {
        for await (const page of scanMap(link, prefix + map))
          yield page.map(([key, value]): HeldRow => ({ key: heldKey(key, table, encoder), row: heldRow(value) }))
      } catch (error) {
        throw asOutage(error)
      } finally {
        await release()
      }
    },
  }
}

/** A key that upsink would write otherwise, such as an Integer, could never be deleted. */
function heldKey(key: Data, table: TableShape, encoder: KeyEncoder): Buffer {
  const bare = jsonOf(key)
  const json = bare && table.key.length === 1 ? Buffer.from(`{${JSON.stringify(table.key[0])}:${bare}}`) : bare
  try {
    if (json && identityOf(keyData(table, encoder.encode(parseRow(json), table.types))) === identityOf(key)) return json
  } catch (error) {
    if (!hasCode(error, 'BAD_DATA')) throw error
  }
  const shown = bare ? String(bare).slice(0, 200) : 'a Java object'
  const advice = 'Remove such entries, or clear the map; it is then filled again.'
  throw new UpsinkError('DESTINATION', `the map holds a key that upsink did not write (${shown}). ${advice}`)
}

/** Whatever else another client has put there differs from every row. */
function heldRow(value: Data): Buffer {
  const json = jsonOf(value) ?? NO_ROW
  try {
    parseRow(json)
    return json
  } catch (error) {
    if (!hasCode(error, 'BAD_DATA')) throw error
    return NO_ROW
  }
}
