import { expect, onTestFinished, test } from 'vitest'
import { encodeKeyPart } from '../../src/changelog/key.ts'
import { TableReader } from '../../src/pipeline/table-reader.ts'
import { keyIn, Space } from '../../src/state/spaces.ts'
import { change, MemoryTopic } from '../support/memory-source.ts'
import { scratchDir } from '../support/scratch.ts'
import { feed, openTable } from '../support/tables.ts'

test('a get shows only what is durable, and ends the open commit only for its own key', async () => {
  const table = await openTable(scratchDir())
  const { shard } = table
  onTestFinished(() => shard.close())
  await feed(table, new MemoryTopic().send(...[1, 2].map((id) => change('+I', { id }))))
  const [reader, before] = [new TableReader(table), shard.sealedSequence]
  const [one, two] = ['1', '2'].map((json) => encodeKeyPart(json, false))

  shard.slot().set(keyIn(Space.history, one), undefined)
  expect([String(await reader.get(two)), shard.sealedSequence]).toEqual(['{"id":2}', before])
  expect([await reader.get(one), shard.log.durable$.value]).toEqual([undefined, before + 1])

  shard.slot().set(keyIn(Space.history, two), undefined)
  shard.seal()
  expect([await reader.get(two), shard.log.durable$.value]).toEqual([undefined, before + 2])
})
