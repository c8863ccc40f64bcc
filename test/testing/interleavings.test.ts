import fc from 'fast-check'
import { expect, test } from 'vitest'
import { change, checkInterleavings, debezium, findDivergence, replay } from '../../src/testing/index.ts'
import { interleave, shrink } from '../../src/testing/interleavings/orders.ts'

function config(sink = {}, format = 'changelog-json'): any {
  return { sinks: { orders: { source: { topics: ['in'], format }, key: ['id'], ...sink } } }
}

/** Each order moves once to another warehouse, and the topic is partitioned by warehouse, as a join's output is. */
function moves(retracted = (row: object) => row) {
  const rows = [1, 2, 3, 4].map((id) => [id % 3, (id + 1) % 3].map((warehouse) => ({ id, warehouse, at: 0 })))
  return [
    ...rows.map(([old]) => change('+I', old, old.warehouse)),
    ...rows.flatMap(([old, next]) => [change('-U', retracted(old), old.warehouse), change('+U', next, next.warehouse)]),
  ]
}

test('the right match gives one table in every order', async () => {
  await expect(checkInterleavings(config(), moves(), { runs: 10 })).resolves.toBeUndefined()
})

test('a wrong match is reported with the smallest case, and with the match that mends it', async () => {
  const found = (await findDivergence(config({ match: 'key' }), moves()))!
  expect(found.report).toMatchInlineSnapshot(`
    "The table of orders depends on the order in which its partitions are read: with seed 1, 1 key differs.

    In the order given, the key {"id":2} ends with {"id":2,"warehouse":0,"at":0}:
      in:2:2  {"op":"-U","data":{"id":2,"warehouse":2,"at":0}}
      in:0:1  {"op":"+U","data":{"id":2,"warehouse":0,"at":0}}
    In this order it ends with no row:
      in:0:1  {"op":"+U","data":{"id":2,"warehouse":0,"at":0}}
      in:2:2  {"op":"-U","data":{"id":2,"warehouse":2,"at":0}}

    match: key is wrong for these messages.
    With match: row, both orders end with {"id":2,"warehouse":0,"at":0}."
  `)
  expect((await replay(config({ match: 'key' }), found.other.messages)).table).toEqual([])
  const again = checkInterleavings(config({ match: 'key' }), moves(), { seed: found.seed, runs: 1 })
  await expect(again).rejects.toThrow(found.report)
})

test('retractions with a column that their rows did not have are traced to that column', async () => {
  const found = await findDivergence(
    config(),
    moves((row) => ({ ...row, at: 1 })),
  )
  expect(found).toMatchObject({ remedy: { match: 'row', unmatched: ['at'] }, other: { messages: { length: 3 } } })
  expect(found?.report).toContain('With match: row and columns: { unmatched: [at] }, both orders end with')
})

test("a sink keyed otherwise than its Debezium source is pointed to the source's key", async () => {
  const [old, next] = [1, 2].map((user) => ({ user, id: 'ann@example.com' }))
  const messages = [
    debezium({ key: { user: 1 }, after: old, partition: 0 }),
    debezium({ key: { user: 1 }, before: old, partition: 0 }),
    debezium({ key: { user: 2 }, after: next, partition: 1 }),
  ]
  const found = await findDivergence(config({ match: 'key' }, 'debezium-json'), messages)
  expect(found?.remedy).toEqual({ match: ['user'], unmatched: undefined, row: next })
})

test('a key that two live rows share has no remedy, and one partition is refused', async () => {
  const messages = [change('+I', { id: 1, v: 'a' }, 0), change('+I', { id: 2 }, 1), change('+I', { id: 1, v: 'b' }, 1)]
  const found = await findDivergence(config(), messages)
  expect(found).toMatchObject({ remedy: undefined, given: { messages: { length: 2 } } })
  expect(found?.report).toContain("the sink's key needs another column")
  await expect(findDivergence(config(), 'examples/orders.jsonl')).rejects.toThrow('all on one partition')
})

test("an interleaving keeps each partition's order, and the seeds reach every order of a few messages", () => {
  const messagesOf = (partitions: number[]) => partitions.map((partition, value) => ({ partition, value }))
  const property = fc.property(fc.array(fc.nat(4), { minLength: 1 }), fc.nat(), (partitions, seed) => {
    const byPartition = (a: any, b: any) => a.partition - b.partition
    const messages = messagesOf(partitions)
    expect(interleave(messages, seed).sort(byPartition)).toEqual(messages.toSorted(byPartition))
  })
  fc.assert(property, { seed: 1 })
  const orders = Array.from({ length: 300 }, (_, seed) => JSON.stringify(interleave(messagesOf([0, 0, 1, 1]), seed)))
  expect(new Set(orders).size).toBe(6)
})

test('shrinking keeps only what the failure needs, in the order nearest to the one given', async () => {
  const given = Array.from({ length: 1000 }, (_, i) => i)
  const fails = async ({ other }: any) =>
    [7, 500, 900].every((i) => other.includes(i)) && other.indexOf(900) < other.indexOf(500)
  expect(await shrink({ given, other: given.toReversed() }, fails)).toEqual({
    given: [7, 500, 900],
    other: [7, 900, 500],
  })
})
