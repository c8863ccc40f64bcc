import assert from 'node:assert/strict'
import { pino } from 'pino'
import { NO_TYPES, type TableShape } from '../../changelog/columns.ts'
import { parseRow } from '../../changelog/json-reader.ts'
import { KeyEncoder } from '../../changelog/key.ts'
import { readNetChanges, writeNetChange } from '../../changelog/net-changes.ts'
import { type RowObject, stringifyValue } from '../../changelog/values.ts'
import { ByteWriter } from '../../support/bytes.ts'
import { isHeldAs } from '../comparison.ts'
import type { Connection, Destination, Writer } from '../destination.ts'

/** A destination with a target of its own, which is empty. */
export interface ConformanceFixture {
  readonly destination: Destination
  /** What the target holds under a prefix. Needed only if the destination has no `rows`. */
  contents?(prefix: string): Promise<readonly RowObject[]> | readonly RowObject[]
  close?(): Promise<void> | void
}

/** A row before and after; an insert has no `previous`, and a delete no `row`. */
export interface Step {
  readonly previous?: RowObject
  readonly row?: RowObject
}

export const inserts = (...rows: RowObject[]): Step[] => rows.map((row) => ({ row }))

/** Drives one fixture as the outbox would. */
export class Trial {
  readonly destination: Destination
  table: TableShape = { key: ['id'], types: NO_TYPES }
  readonly #fixture: ConformanceFixture
  readonly #connections: Connection[] = []
  #epoch = 0
  #sequence = 0

  constructor(fixture: ConformanceFixture) {
    this.destination = fixture.destination
    this.#fixture = fixture
  }

  async connect(writer: Partial<Writer> = {}): Promise<Connection> {
    const connection = await this.destination.connect(
      {
        sink: 'conformance',
        destination: 'subject',
        shard: 0,
        lane: 0,
        epoch: ++this.#epoch,
        prefix: '',
        endpoint: this.destination.endpoints?.[0],
        isExactlyOnce: this.destination.guarantee === 'exactly-once',
        table: this.table,
        log: pino({ enabled: false }),
        ...writer,
      },
      new AbortController().signal,
    )
    this.#connections.push(connection)
    return connection
  }

  /** Overwrites the changes' bytes afterwards, as the outbox does. */
  async write(connection: Connection, steps: readonly Step[], mark = '{}', sequence = ++this.#sequence): Promise<void> {
    const out = new ByteWriter()
    for (const { previous, row } of steps) {
      const [before, after] = [previous && jsonOf(previous), row && jsonOf(row)]
      writeNetChange(out, this.#keyOf((after ?? before) as Buffer), before, after)
    }
    const changes = readNetChanges(out.written())
    const commit = { stateId: 'conformance', sequence, timeMs: Date.now() }
    await connection.write({ changes, table: this.table, commit, mark, conversation: 'conformance', sequence })
    out.bytes.fill(0)
  }

  /** Each key's row. It fails if a key is listed twice. */
  async contents(prefix = ''): Promise<Map<string, Buffer>> {
    const rows: Buffer[] = (await this.#fixture.contents?.(prefix))?.map(jsonOf) ?? []
    if (!this.#fixture.contents) {
      assert.ok(this.destination.rows, 'a destination without rows needs a fixture with contents')
      for await (const page of this.destination.rows(this.table, prefix, new AbortController().signal)) {
        for (const { key, row } of page) {
          assert.deepEqual(this.#keyOf(key), this.#keyOf(row), `${key} is listed as the key of ${row}`)
          rows.push(Buffer.from(row))
        }
      }
    }
    const byKey = new Map(rows.map((row) => [this.#keyOf(row).toString('hex'), row]))
    assert.equal(byKey.size, rows.length, 'a key is listed twice')
    return byKey
  }

  async expectRows(expected: readonly RowObject[], prefix = ''): Promise<void> {
    const held = await this.contents(prefix)
    for (const row of expected.map(jsonOf)) {
      const found = held.get(this.#keyOf(row).toString('hex'))
      assert.ok(isHeldAs(this.destination, row, found, this.table), `expected ${row}, and found ${found ?? 'no row'}`)
    }
    assert.equal(held.size, expected.length, 'the number of rows')
  }

  async close(): Promise<void> {
    await Promise.allSettled(this.#connections.map((connection) => connection.close()))
    await this.#fixture.close?.()
  }

  #keyOf(row: Buffer): Buffer {
    return new KeyEncoder(this.table.key, 'key').encode(parseRow(row), this.table.types)
  }
}

export function jsonOf(row: RowObject): Buffer {
  return Buffer.from(stringifyValue(row))
}
