// Tests the config beside it with no broker. Copy the folder into a project that has upsink and vitest.
import { change, checkInterleavings, replay } from 'upsink/testing'
import { expect, test } from 'vitest'

const config = new URL('upsink.yaml', import.meta.url)

test('the topic gets the table, although retractions come late', async () => {
  const { table, destinations } = await replay(config, new URL('orders.jsonl', import.meta.url))
  expect(table.map(({ id, warehouse }) => `${id} ${warehouse}`)).toEqual(['1 Porto', '2 Graz', '3 Graz'])
  expect(destinations.latest).toEqual(table)
})

test('an order that moves ends the same, whichever partition is read first', async () => {
  const old = { id: 1, item: 'kettle', warehouse: 'Leeds' }
  const moved = { ...old, warehouse: 'Porto' }
  await checkInterleavings(config, [change('+I', old, 0), change('-U', old, 0), change('+U', moved, 1)])
})
