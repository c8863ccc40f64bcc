// The protocol's Map.FetchEntries, which the Node client lacks. Its request has an i32 page size in its first frame,
// then the map's name, then a cursor; its response has the next cursor and a list of keys and values. A cursor is pairs
// of i32, little-endian, and the first of its last pair is negative at the end of the partition.

import { dataOf } from './data.ts'
import { type Data, type Message, requestOf } from './library.ts'
import type { Link } from './link.ts'

const FETCH_ENTRIES = 0x01_38_00
const PAGE_ENTRIES = 250
const PARTITIONS_AT_ONCE = 32

export type RawEntry = [key: Data, value: Data]

interface Cursor {
  readonly partition: number
  readonly pointers: Buffer
}

function integers(...values: number[]): Buffer {
  const bytes = Buffer.alloc(4 * values.length)
  for (const [index, value] of values.entries()) bytes.writeInt32LE(value, 4 * index)
  return bytes
}

function readPage(response: Message): { pointers: Buffer; entries: RawEntry[] } {
  response.nextFrame()
  const pointers = response.nextFrame().content
  response.nextFrame()
  const entries: RawEntry[] = []
  for (let key = response.nextFrame(); !key.isEndFrame(); key = response.nextFrame())
    entries.push([dataOf(key.content), dataOf(response.nextFrame().content)])
  return { pointers, entries }
}

/** Gives once each entry that is there throughout, in pages and in no order. It counts as no use of them. */
export async function* scanMap(link: Link, map: string): AsyncIterable<RawEntry[]> {
  await link.ready()
  const invocations = link.client.getInvocationService()
  const cursors: Cursor[] = Array.from({ length: link.partitionCount }, (_, partition) => ({
    partition,
    pointers: integers(2 ** 31 - 1, -1),
  }))
  const advance = async ({ partition, pointers: from }: Cursor): Promise<RawEntry[]> => {
    const request = requestOf(FETCH_ENTRIES, integers(PAGE_ENTRIES), Buffer.from(map), from)
    const { pointers, entries } = await invocations.invokeOnPartition(request, partition, readPage)
    if (pointers.readInt32LE(pointers.length - 8) >= 0) cursors.push({ partition, pointers })
    return entries
  }
  while (cursors.length > 0) {
    const page = (await Promise.all(cursors.splice(-PARTITIONS_AT_ONCE).map(advance))).flat()
    if (page.length > 0) yield page
  }
}
