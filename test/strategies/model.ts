export type ModelMatch = 'row' | 'key' | string[]

interface Held {
  row: any
  hiddenAtMs: number
}

/** The semantics, written the plain way. Rows have an `id`, which is their key, and flat values. */
export class Model {
  readonly histories = new Map<number, Held[]>()
  readonly emitted: { op: string; data: any }[] = []
  unmatched = 0
  expired = 0
  readonly #changedAtMs = new Map<number, number>()

  constructor(
    readonly match: ModelMatch,
    readonly ttl?: { ms: number; isPerKey: boolean },
  ) {}

  apply(op: string, row: any, nowMs = 0) {
    const history = this.histories.get(row.id) ?? []
    this.#expire(row.id, history, nowMs)
    const columns = this.match === 'row' ? Object.keys(row) : this.match === 'key' ? [] : this.match
    const found = history.findIndex((held) => columns.every((column) => held.row[column] === row[column]))
    if (op.startsWith('+')) {
      this.emitted.push({ op: history.length === 0 ? '+I' : '+U', data: row })
      if (history.length > 0) history.at(-1)!.hiddenAtMs = nowMs
      if (found >= 0 && this.match !== 'row') history.splice(found, 1)
      history.push({ row, hiddenAtMs: 0 })
    } else if (found < 0) {
      this.unmatched++
      return
    } else {
      history.splice(found, 1)
      if (history.length === 0) this.emitted.push({ op: '-D', data: row })
      else if (found === history.length) this.emitted.push({ op: '+U', data: history.at(-1)!.row })
    }
    this.#changedAtMs.set(row.id, nowMs)
    if (history.length > 0) this.histories.set(row.id, history)
    else this.histories.delete(row.id)
  }

  #expire(id: number, history: Held[], nowMs: number) {
    const { ttl } = this
    while (
      ttl &&
      history.length > 1 &&
      nowMs - (ttl.isPerKey ? this.#changedAtMs.get(id)! : history[0].hiddenAtMs) >= ttl.ms
    ) {
      history.shift()
      this.expired++
    }
  }

  get table() {
    return [...this.histories].sort(([a], [b]) => a - b).map(([, history]) => history.at(-1)!.row)
  }

  get liveRows() {
    return [...this.histories.values()].flat().length
  }
}
