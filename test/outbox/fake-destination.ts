import { keyJson } from '../../src/changelog/key.ts'
import type { Batch, Destination, Writer } from '../../src/outbox/destination.ts'
import { UpsinkError } from '../../src/support/errors.ts'

export interface SeenBatch {
  readonly writer: Writer
  readonly id: string
  readonly changes: { key: string; previous?: string; row?: string }[]
}

/** Tables and marks in memory, with a history of what was offered and what was applied. */
export class FakeDestination implements Destination {
  readonly guarantee: Destination['guarantee']
  endpoints?: string[]
  ignoresPreviousRows = false
  isDown = false
  tables = new Map<string, Map<string, string>>()
  marks = new Map<string, string>()
  readonly offered: SeenBatch[] = []
  readonly applied: SeenBatch[] = []
  openConnections = 0
  rejects = (_row: string) => false
  /** Either may wait or throw. An error from `afterWrite` is a lost acknowledgement. */
  beforeWrite = (_batch: SeenBatch): unknown => undefined
  afterWrite = (_batch: SeenBatch): unknown => undefined
  whileListing = (): unknown => undefined
  readonly #fences = new Map<string, object>()

  constructor(guarantee: Destination['guarantee'] = 'exactly-once', { canList = true } = {}) {
    this.guarantee = guarantee
    if (!canList) this.rows = undefined
  }

  table(prefix = ''): Map<string, string> {
    return this.tables.get(prefix) ?? this.tables.set(prefix, new Map()).get(prefix)!
  }

  /** The rows as JSON, sorted. */
  contents(prefix = ''): string[] {
    return [...this.table(prefix).values()].sort()
  }

  /** Each applied change: a row's `v` or "gone", after its key's values. */
  history(): string[] {
    return this.applied.flatMap(({ changes }) =>
      changes.map(({ key, row }) => `${Object.values(JSON.parse(key))}=${row ? JSON.parse(row).v : 'gone'}`),
    )
  }

  async connect(writer: Writer) {
    this.#requireUp()
    if (writer.endpoint?.startsWith('down')) throw new Error('no route')
    const lane = `${writer.prefix} ${writer.shard} ${writer.lane}`
    const fence = {}
    if (writer.isExactlyOnce) this.#fences.set(lane, fence)
    let mark = this.marks.get(lane)
    let isClosed = false
    this.openConnections++
    const write = async (batch: Batch) => {
      const changes = batch.changes.map(({ key, previous, row }) => ({
        key: keyJson(batch.table, key),
        previous: previous?.toString(),
        row: row?.toString(),
      }))
      const seen = { writer, id: `${batch.conversation}:${batch.sequence}`, changes }
      this.offered.push(seen)
      await this.beforeWrite(seen)
      this.#requireUp()
      if (isClosed) throw new Error('closed')
      if (writer.isExactlyOnce && this.#fences.get(lane) !== fence) throw new UpsinkError('CONFLICT', 'fenced')
      if (writer.isExactlyOnce && this.marks.get(lane) !== mark) throw new Error('restored')
      if (changes.some(({ row }) => row && this.rejects(row))) throw new UpsinkError('REJECTED', 'a bad row')
      const table = this.table(writer.prefix)
      for (const { key, row } of changes) row ? table.set(key, row) : table.delete(key)
      mark = batch.mark
      if (writer.isExactlyOnce) this.marks.set(lane, mark)
      this.applied.push(seen)
      await this.afterWrite(seen)
    }
    const close = async () => {
      if (!isClosed) this.openConnections--
      isClosed = true
    }
    return { mark: writer.isExactlyOnce ? mark : undefined, write, close }
  }

  rows: Destination['rows'] = (_table, prefix) => this.#list(prefix)

  /** Not as of one moment: a row is as it was when the listing came to it. */
  async *#list(prefix: string) {
    this.#requireUp()
    for (const key of [...this.table(prefix).keys()]) {
      await this.whileListing()
      const row = this.table(prefix).get(key)
      if (row) yield [{ key: Buffer.from(key), row: Buffer.from(row) }]
    }
  }

  #requireUp() {
    if (this.isDown) throw new Error('connection refused')
  }
}
