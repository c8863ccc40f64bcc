import type { LogPosition } from '../changelog/change.ts'
import type { ColumnType } from '../changelog/columns.ts'
import type { Settlement } from './catalog.ts'
import type { RowEntry } from './row-entry.ts'

/** One half of a key change. The source keys are encoded, in base64. */
export interface MoveNews {
  readonly table: string
  readonly from: string
  readonly to: string
  readonly position: LogPosition | undefined
  readonly isOtherHalfToCome: boolean
}

/** What one shard learns from its messages, and all must know. It is plain JSON. */
export type News =
  | { readonly kind: 'proposal' | 'settlement'; readonly settlement: Settlement }
  | { readonly kind: 'types'; readonly types: [string, ColumnType][]; readonly sourceTimeMs: number | undefined }
  | {
      readonly kind: 'truncate'
      readonly table: string
      readonly position: LogPosition | undefined
      readonly sourceTimeMs: number | undefined
    }
  | ({ readonly kind: 'departure'; readonly oldRow: string | undefined } & MoveNews)
  | ({ readonly kind: 'arrival' } & MoveNews)
  | { readonly kind: 'are you caught up' | 'caught up'; readonly shard: number; readonly askedAtMs: number }

/** The other shards of a table's sink. Each gets what is sent to it once and in order, after this commit is durable. */
export interface Peers {
  /** The shard that has the encoded key in this range, or `HERE`. */
  ownerOf(key: Buffer, view: DataView, start: number, end: number): number
  /** Sends a copy of the entry to its owner. */
  send(entry: RowEntry): void
  tellAll(news: News): void
}
