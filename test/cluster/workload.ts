import { Random } from '../../bench/random.ts'

export interface Row {
  id: number
  src: number
  note: string
}

/**
 * A changelog whose rows for one key come through different partitions, in any order, with the table that it makes.
 * After each step a key has one live row at most, so that table does not depend on how the partitions interleave.
 */
export class Workload {
  readonly table = new Map<number, Row>()
  readonly #random
  readonly #keys: number
  readonly #partitions: number
  #sources = 0

  constructor(keys: number, partitions: number, seed = 1) {
    this.#random = new Random(seed)
    this.#keys = keys
    this.#partitions = partitions
  }

  get rows() {
    return [...this.table.values()].sort((a, b) => a.id - b.id)
  }

  /** Messages for kafkajs. One step in eight is a delete. */
  steps(count: number) {
    return Array.from({ length: count }, () =>
      this.step(this.#random.below(this.#keys), this.#random.below(8) === 0),
    ).flat()
  }

  step(id: number, isDelete = false) {
    const old = this.table.get(id)
    const row = isDelete ? undefined : { id, src: ++this.#sources, note: `note ${this.#random.below(1e6)}` }
    if (row) this.table.set(id, row)
    else this.table.delete(id)
    return [...(row ? [this.#message('+I', row)] : []), ...(old ? [this.#message('-D', old)] : [])]
  }

  #message(op: string, data: Row) {
    return { partition: data.src % this.#partitions, value: JSON.stringify({ op, data }) }
  }
}

/** The table that the records of an upsert-json topic make. */
export function tableOf(records: { key: string | null; value: string | null }[]): Row[] {
  const last = new Map(records.map(({ key, value }) => [key, value]))
  return [...last.values()].flatMap((value) => (value ? JSON.parse(value) : [])).sort((a, b) => a.id - b.id)
}

/** Records that say what their key's last one said, as only a batch that was applied twice does. */
export function repeatsIn<T extends { key: string | null; value: string | null }>(records: T[]) {
  const last = new Map<string | null, string | null>()
  return records.filter(({ key, value }) => {
    const isRepeat = (last.get(key) ?? null) === value
    last.set(key, value)
    return isRepeat
  })
}
