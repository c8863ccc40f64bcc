import { deepStrictEqual, fail } from 'node:assert'
import { isDeepStrictEqual } from 'node:util'
import type { DeliveredChange } from '../../connectors/function/destination.ts'
import { change, type EmittedChange, type TestMessage } from '../../src/testing/index.ts'

const KEYS = 6
const PARTITIONS = 3

interface Row {
  readonly id: number
  /** No two rows have the same. */
  readonly v: number
}

/** Makes up a changelog, and keeps the table that it should give by the plainest means. */
export class Model {
  badMessages = 0
  readonly #below: (bound: number) => number
  readonly #live: Row[][] = Array.from({ length: KEYS }, () => [])
  /** For each key, what it has shown after each change that it emitted. */
  readonly #shown: (Row | undefined)[][] = this.#live.map(() => [])
  #lastVersion = 0

  constructor(below: (bound: number) => number) {
    this.#below = below
  }

  nextMessage(): TestMessage {
    const below = this.#below
    if (below(25) === 0) return { value: `bad ${++this.badMessages}`, partition: below(PARTITIONS) }
    const id = below(KEYS)
    const live = this.#live[id]
    const before = live.at(-1)
    const isAdd = below(live.length + 2) < 2
    const [row] = isAdd ? [{ id, v: ++this.#lastVersion }] : live.splice(below(live.length), 1)
    if (isAdd) live.push(row)
    if (live.at(-1) !== before) this.#shown[id].push(live.at(-1))
    return change(isAdd ? (below(2) ? '+I' : '+U') : below(2) ? '-U' : '-D', row, row.v % PARTITIONS)
  }

  checkRows(name: string, rows: readonly object[]) {
    const expected = this.#live.flatMap((live) => live.slice(-1))
    deepStrictEqual(rows, expected, `${name} differs from the model: ${JSON.stringify({ rows, expected })}`)
  }

  checkEmitted(changes: readonly EmittedChange[]) {
    const shown = this.#shown.map((_, id) =>
      changes.filter(({ data }) => data.id === id).map(({ op, data }) => (op === '-D' ? undefined : data)),
    )
    deepStrictEqual(shown, this.#shown, `the emitted changes differ from the model's: ${JSON.stringify(changes)}`)
  }

  /** A replica may pass over rows, as changes are merged. But it must take each key's in order, once, and with no gap. */
  checkHistory(name: string, changes: readonly DeliveredChange[]) {
    for (const [id, shown] of this.#shown.entries()) {
      const own = changes.filter(({ key }) => key.id === id)
      const refuse = (fault: string) =>
        fail(`${name} ${fault}: it had ${JSON.stringify(own)} of ${JSON.stringify(shown)}`)
      if (own.some((one, i) => isDeepStrictEqual(one, own[i - 1]))) refuse('had a change twice')
      let passed = 0
      for (const { row } of own) {
        passed = 1 + shown.findIndex((one, i) => i >= passed && isDeepStrictEqual(one, row))
        if (passed === 0) refuse('had changes out of order')
      }
      if (own.some(({ previous }, i) => !isDeepStrictEqual(previous, own[i - 1]?.row))) refuse('lost a change')
    }
  }
}
