import assert from 'node:assert/strict'
import { NO_TYPES } from '../../changelog/columns.ts'
import { ExactNumber, type RowObject } from '../../changelog/values.ts'
import { isHeldAs } from '../comparison.ts'
import type { Destination } from '../destination.ts'
import { type ConformanceFixture, inserts, jsonOf, Trial } from './trial.ts'

export type { ConformanceFixture }

export interface ConformanceSubject {
  /** What the destination claims, which decides the cases that it must pass. */
  readonly guarantee: Destination['guarantee']
  /** Called once for each case. */
  open(): Promise<ConformanceFixture> | ConformanceFixture
  /** A row with the key column `id`, of 100 or more, that the destination refuses for good. */
  readonly rejectedRow?: RowObject
}

export interface ConformanceCase {
  readonly name: string
  /** Rejects with an AssertionError, or with the destination's own error. */
  run(): Promise<void>
}

type Cases = Record<string, (trial: Trial) => Promise<void>>

const [A, B, C] = ['a', 'b', 'c'].map((name, index) => ({ id: index + 1, name }))
const manyRows = (count: number): RowObject[] => Array.from({ length: count }, (_, id) => ({ id, name: `row ${id}` }))

const EVERY_DESTINATION: Cases = {
  async 'applies inserts, updates and deletes'(trial) {
    const connection = await trial.connect()
    await trial.write(connection, inserts(A, B))
    await trial.write(connection, [{ previous: A, row: { ...A, name: 'new' } }, { previous: B }, { row: C }])
    await trial.expectRows([{ ...A, name: 'new' }, C])
  },

  async 'takes an empty batch, and the delete of a row that it never had'(trial) {
    const connection = await trial.connect()
    await trial.write(connection, [])
    await trial.write(connection, [{ previous: B }])
    await trial.write(connection, inserts(A))
    await trial.expectRows([A])
  },

  async 'keeps every digit and every character'(trial) {
    const rows: RowObject[] = [
      {
        id: 9007199254740993n,
        amount: new ExactNumber('0.12345678901234567890123'),
        text: '\'"\\ \t\n;-- é😀',
        flag: true,
      },
      { id: 9007199254740992n, amount: 123456789012345678901234567890n, text: '', nested: { list: [1, null, 'x'] } },
    ]
    await trial.write(await trial.connect(), inserts(...rows))
    await trial.expectRows(rows)
  },

  async 'keeps the parts of a composite key apart'(trial) {
    trial.table = { key: ['region', 'id'], types: NO_TYPES }
    const rows = [
      { region: 'a', id: 'b,c' },
      { region: 'a,b', id: 'c' },
      { region: 'a', id: 'c' },
    ]
    const connection = await trial.connect()
    await trial.write(connection, inserts(...rows))
    await trial.write(connection, [{ previous: rows[2] }])
    await trial.expectRows(rows.slice(0, 2))
  },

  async 'replaces a row whole, as columns come and go'(trial) {
    await trial.write(await trial.connect(), inserts(A, B))
    const changed = { id: A.id, added: 5 }
    await trial.write(await trial.connect(), [{ previous: A, row: changed }])
    await trial.expectRows([changed, B])
    const [held] = [...(await trial.contents()).values()].filter((row) => row.includes('"added":5'))
    for (const other of [{ ...A, added: 5 }, { ...changed, added: 6 }, { id: A.id }]) {
      assert.ok(!isHeldAs(trial.destination, jsonOf(other), held, trial.table), `${held} is taken for ${jsonOf(other)}`)
    }
  },

  async 'is left the same by a batch that comes again'(trial) {
    await trial.write(await trial.connect({ isExactlyOnce: false }), inserts(A, B))
    for (let attempt = 0; attempt < 2; attempt++) {
      await trial.write(await trial.connect({ isExactlyOnce: false }), [{ previous: A }, { row: C }], '{}', 2)
    }
    await trial.expectRows([B, C])
  },

  async 'takes large batches on several lanes at once'(trial) {
    const rows = manyRows(6000)
    const connections = await Promise.all([0, 1, 2].map((lane) => trial.connect({ lane })))
    const partOf = (lane: number) => inserts(...rows.filter((_, index) => index % 3 === lane))
    await Promise.all(connections.map((connection, lane) => trial.write(connection, partOf(lane))))
    await trial.expectRows(rows)
  },

  async 'keeps prefixes apart'(trial) {
    await trial.write(await trial.connect(), inserts(A))
    await trial.write(await trial.connect({ prefix: 'other_' }), inserts(B))
    await trial.expectRows([A])
    await trial.expectRows([B], 'other_')
  },

  async 'writes nothing once it is closed'(trial) {
    const connection = await trial.connect()
    await trial.write(connection, inserts(A))
    await connection.close()
    await assert.rejects(trial.write(connection, inserts(B)))
    await trial.expectRows([A])
  },
}

const EXACTLY_ONCE: Cases = {
  async 'gives back the last mark of each lane as it was written'(trial) {
    const [first, second] = [await trial.connect(), await trial.connect({ lane: 1 })]
    assert.deepEqual([first.mark, second.mark], [undefined, undefined])
    await trial.write(first, inserts(A), '{"n":1}')
    await trial.write(second, inserts(B), '{"n":2}')
    await trial.write(first, [], '{ "z":3, "a":"é" }')
    assert.equal((await trial.connect()).mark, '{ "z":3, "a":"é" }')
    assert.equal((await trial.connect({ lane: 1 })).mark, '{"n":2}')
    assert.equal((await trial.connect({ shard: 1 })).mark, undefined)
    assert.equal((await trial.connect({ prefix: 'other_' })).mark, undefined)
  },

  async 'refuses a writer that a newer one has replaced'(trial) {
    const stale = await trial.connect()
    await trial.write(stale, inserts(A), '{"n":1}')
    const current = await trial.connect()
    await assert.rejects(trial.write(stale, inserts(B), '{"n":2}'))
    await trial.write(current, inserts(C), '{"n":3}')
    await trial.expectRows([A, C])
    assert.equal((await trial.connect()).mark, '{"n":3}')
  },

  async 'applies a write that is cut short with its mark, or not at all'(trial) {
    let expected: RowObject[] = []
    for (const delayMs of [0, 2, 5, 10, 20, 40]) {
      const rows = manyRows(2000).map((row) => ({ ...row, delayMs }))
      const steps = rows.map((row, index) => ({ previous: expected[index], row }))
      const connection = await trial.connect()
      const writing = trial.write(connection, steps, `{"n":${delayMs}}`).then(
        () => true,
        () => false,
      )
      await new Promise((resolve) => setTimeout(resolve, delayMs))
      await connection.close()
      const isApplied = (await trial.connect()).mark === `{"n":${delayMs}}`
      assert.ok(isApplied || !(await writing), 'a write was acknowledged, and its mark is not there')
      if (isApplied) expected = rows
      await trial.expectRows(expected)
    }
  },
}

function rejectionCases(rejectedRow: RowObject): Cases {
  return {
    async 'rejects a batch with a bad row whole, and goes on'(trial) {
      const connection = await trial.connect()
      await trial.write(connection, inserts(A), '{"n":1}')
      await assert.rejects(trial.write(connection, inserts(B, rejectedRow), '{"n":2}'), { code: 'REJECTED' })
      await trial.expectRows([A])
      await trial.write(connection, inserts(C), '{"n":3}')
      await trial.expectRows([A, C])
    },
  }
}

/** What the outbox relies on a destination for, as cases that any test runner can run. */
export function destinationConformance({ guarantee, open, rejectedRow }: ConformanceSubject): ConformanceCase[] {
  const cases = {
    ...EVERY_DESTINATION,
    ...(guarantee === 'exactly-once' && EXACTLY_ONCE),
    ...(rejectedRow && rejectionCases(rejectedRow)),
  }
  return Object.entries(cases).map(([name, body]) => ({
    name,
    async run() {
      const trial = new Trial(await open())
      try {
        assert.equal(trial.destination.guarantee, guarantee)
        await body(trial)
      } finally {
        await trial.close()
      }
    },
  }))
}
