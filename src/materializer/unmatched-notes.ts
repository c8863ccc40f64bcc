// The latest unmatched retractions of a shard, in a ring of documents named "unmatched/PLACE". Version 1 of each:
//
//   {"v":1,"key":the encoded key in base64,"note":a `Note`}
//
// The key is empty where only a source key is known. Notes commit with the rows, so a restart neither loses nor repeats one.

import { parseValue, type Value } from '../changelog/values.ts'
import type { Shard } from '../state/shard.ts'
import type { Slot } from '../state/slot.ts'
import { keyIn, Space } from '../state/spaces.ts'
import type { Counters } from './counters.ts'

export const KEPT_NOTES = 10_000
const PAGE_NOTES = 500

export interface ColumnDifference {
  readonly column: string
  /** Each is missing where its row lacks the column. A long value is given as a piece of its JSON text. */
  readonly retracted?: Value | undefined
  readonly live?: Value | undefined
}

export interface UnmatchedRetraction {
  /** From 1, in each shard. */
  readonly number: number
  readonly time: string
  /** Of the message. */
  readonly position: string
  /** As JSON. Set for a delete that named a source key under which no row was stored. */
  readonly sourceKey?: string | undefined
  /** How many rows the key had then. */
  readonly liveRows: number
  /** The position of the most alike of them, and the first few columns in which it differed. */
  readonly nearest?: string | undefined
  readonly differences: readonly ColumnDifference[]
}

/** As it is stored, which must be cheap: a wrong `match` has every retraction noted. */
export interface Note extends Omit<UnmatchedRetraction, 'time' | 'differences'> {
  readonly timeMs: number
  /** The values are JSON text, or empty. */
  readonly differences: readonly (readonly [column: string, retracted: string, live: string])[]
}

export interface KeyedNote {
  readonly key: Buffer
  readonly note: UnmatchedRetraction
}

export class UnmatchedNotes {
  readonly #shard: Shard
  readonly #slot: Slot
  readonly #counters: Counters

  constructor(shard: Shard, counters: Counters) {
    this.#shard = shard
    this.#slot = shard.slot()
    this.#counters = counters
  }

  add(key: Buffer, note: Note): void {
    this.#slot.set(placeOf(note.number), Buffer.from(`${headOf(key)}"note":${JSON.stringify(note)}}`))
  }

  /** Durable notes, the newest first: those of one key, or of all. */
  async latest(limit: number, key?: Buffer): Promise<KeyedNote[]> {
    const head = key && Buffer.from(headOf(key))
    const found: KeyedNote[] = []
    let number = this.#counters.unmatchedRetractions
    const before = Math.max(0, number - KEPT_NOTES)
    while (number > before && found.length < limit) {
      this.#shard.access(() => {
        for (const end = Math.max(before, number - PAGE_NOTES); number > end && found.length < limit; number--) {
          const stored = this.#slot.get(placeOf(number))
          if (!stored || (head && !head.equals(stored.subarray(0, head.length)))) continue
          const { key, note }: { key: string; note: Note } = JSON.parse(stored.toString())
          // The ring may have come round since the last page.
          if (note.number === number) found.push({ key: Buffer.from(key, 'base64'), note: readable(note) })
        }
      })
      await this.#shard.makeRoom()
    }
    await this.#shard.commit()
    return found
  }
}

function readable({ number, timeMs, differences, ...rest }: Note): UnmatchedRetraction {
  const valueIn = (json: string): Value | undefined => (json === '' ? undefined : parseValue(Buffer.from(json)))
  return {
    number,
    time: new Date(timeMs).toISOString(),
    ...rest,
    differences: differences.map(([column, retracted, live]) => ({
      column,
      retracted: valueIn(retracted),
      live: valueIn(live),
    })),
  }
}

function headOf(key: Buffer): string {
  return `{"v":1,"key":"${key.toString('base64')}",`
}

function placeOf(number: number): Buffer {
  return keyIn(Space.document, Buffer.from(`unmatched/${number % KEPT_NOTES}`))
}
