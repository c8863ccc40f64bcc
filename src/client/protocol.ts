// What `upsink/client` and the server say to each other, beside the public /changes routes.
//
// A read is a POST to /client/v1/maps/NAME, for a sink or a standalone map, whose body is a `Read` as JSON. The answer is
// lines, each of them JSON unless said otherwise:
//
//   describe   a `Description`
//   get        for each key: its value, `null`, or `!` and why the key is refused
//   size       a number
//   rows       if there are any, a `Description`; then for each its encoded key in base64, a space, and its value.
//              Empty lines only say that the search goes on
//   page       a `Page`
//   view       an `EntryView`, or `null`
//
// GET /client/v1/maps/NAME/lost sends an event `{"partition": N or null}` for each lost partition.

import type { ColumnType, TableShape } from '../changelog/columns.ts'
import type { NearCacheOptions } from '../map/config/near-cache.ts'
import type { PageQuery } from '../map/map.ts'

export const CLIENT_PATH = '/client/v1/maps'
export const MOST_KEYS_AT_ONCE = 1024
/** The longest filter fits. */
export const MOST_READ_BYTES = 4 * 2 ** 20

export type Read =
  | { readonly read: 'describe' | 'size' }
  | { readonly read: 'get'; readonly keys: readonly unknown[] }
  | { readonly read: 'rows'; readonly where?: string | undefined }
  | { readonly read: 'page'; readonly query: PageQuery }
  | { readonly read: 'view'; readonly key: unknown }

export interface Description {
  readonly kind: 'sinks' | 'maps'
  /** Absent until the key is known. */
  readonly shape?: { readonly key: readonly string[]; readonly types: readonly [string, ColumnType][] } | undefined
  /** False until a sink's first row, which may still bring the key's types. */
  readonly isSettled: boolean
  readonly extractors: readonly string[]
  readonly nearCache?: NearCacheOptions | undefined
}

export function shapeIn({ shape }: Description): TableShape | undefined {
  return shape && { key: shape.key, types: new Map(shape.types) }
}
