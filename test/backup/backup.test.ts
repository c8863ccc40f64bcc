import { readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { expect, onTestFinished, test } from 'vitest'
import { encodeBackup, readBackup } from '../../src/backup/backup-file.ts'
import { takeBackup } from '../../src/backup/take.ts'
import { checkConfig } from '../../src/config/schema.ts'
import type { Table } from '../../src/pipeline/table.ts'
import { restoreSink } from '../../src/service/replace-state.ts'
import { Model } from '../strategies/model.ts'
import { change, MemoryTopic } from '../support/memory-source.ts'
import { scratchDir, seeded, toArray } from '../support/scratch.ts'
import { ORDERS } from '../support/services.ts'
import { feed, openTable, rowsOf } from '../support/tables.ts'

const VERSION_1 = fileURLToPath(new URL('version-1.backup', import.meta.url))

function restore(dir: string, file: string, sink: object = {}, name = 'orders') {
  const given = { state: { dir }, kafka: { brokers: ['127.0.0.1:1'] }, sinks: { [name]: { ...ORDERS, ...sink } } }
  return restoreSink((checkConfig(given) as any).config, name, file)
}

async function opened(dir: string, options = {}) {
  const table = await openTable(join(dir, 'orders/0'), options)
  onTestFinished(() => table.shard.close())
  return table
}

async function recordsOf({ shard }: Table) {
  const [slot, records] = [shard.slot(), [] as string[]]
  const note = () => records.push(`${slot.key.written().toString('hex')} ${slot.value().toString('hex')}`)
  await toArray(shard.visit({ gte: Buffer.of(1), lt: Buffer.of(0xff) }, slot, note))
  return records
}

test('a backup is one commit exactly, though the table changes between all its pages', async () => {
  const [below, model, topic] = [seeded(1), new Model('row'), new MemoryTopic()]
  const table = await opened(scratchDir({ inMemory: true }), { memoryBytes: 2 ** 21 })
  const changeSome = (count: number) => {
    for (let i = 0; i < count; i++) {
      const id = below(2) === 0 ? below(40) : below(9000)
      const history = model.histories.get(id) ?? []
      const isRetraction = history.length > below(id < 40 ? 12 : 2)
      const [op, row] = isRetraction
        ? ['-D', history[below(history.length)].row]
        : ['+I', { id, src: topic.messages.length }]
      model.apply(op, row)
      topic.send(change(op, row))
    }
    return feed(table, topic)
  }
  await changeSome(12_000)
  let [expected, pages] = [[] as string[], 0]
  const keepOnlyAfter = (sequence: number) => {
    table.shard.release(sequence)
    return () => undefined
  }
  async function* disturbed() {
    for await (const part of takeBackup(table, keepOnlyAfter)) {
      yield part
      if (part.kind === 'end' || ++pages > 3) continue
      await changeSome(1500)
      expected = await recordsOf(table)
    }
  }
  const [dir, file] = [scratchDir(), join(scratchDir(), 'orders.backup')]
  await writeFile(file, encodeBackup(disturbed()))

  expect(await restore(dir, file)).toMatchObject({ rows: model.table.length, messages: 16_500 })
  const restored = await opened(dir)
  expect((await recordsOf(restored)).join('\n') === expected.join('\n')).toBe(true)
  expect(await rowsOf(restored)).toEqual(model.table)
  expect(restored.shard.identity).toMatchObject({ isRebuilt: true })
  expect(restored.shard.identity.stateId).not.toBe(table.shard.identity.stateId)
})

test('a backup of version 1 is restored whole', async () => {
  const dir = scratchDir()
  await restore(dir, VERSION_1)
  const table = await opened(dir)
  expect(await rowsOf(table)).toEqual([{ id: 1, v: 'shown' }])
  expect([table.positions.value, table.counters.value]).toMatchObject([
    { read: 3 },
    { liveRows: 2, unmatchedRetractions: 1 },
  ])
})

test('a change of any byte, or a cut, is noticed', async () => {
  const [whole, file] = [readFileSync(VERSION_1), join(scratchDir({ inMemory: true }), 'damaged')]
  const changed = [...whole.keys()].map((at) => whole.with(at, whole[at] ^ (1 << (at % 8))))
  const cut = [...whole.keys()].filter((at) => at % 7 === 0).map((at) => whole.subarray(0, at))
  for (const bytes of [...changed, ...cut, Buffer.concat([whole, whole])]) {
    writeFileSync(file, bytes)
    await expect(toArray(readBackup(file))).rejects.toMatchObject({ code: 'STATE_DAMAGED' })
  }
})

test('a backup that is damaged, or does not fit the sink, leaves the state as it was', async () => {
  const [dir, cut] = [scratchDir(), join(scratchDir(), 'cut')]
  const table = await opened(dir)
  await feed(table, new MemoryTopic().send(change('+I', { id: 9 })))
  await table.shard.close()
  writeFileSync(cut, readFileSync(VERSION_1).subarray(0, -1))
  await expect(restore(dir, cut)).rejects.toThrow(/is damaged: it is cut short/)
  await expect(restore(dir, join(dir, 'missing'))).rejects.toThrow(/Cannot read the backup/)
  await expect(restore(dir, dir)).rejects.toThrow(/is not a backup/)
  await expect(restore(dir, VERSION_1, { key: ['v'] })).rejects.toThrow(/The key of orders was \["id"\]/)
  await expect(restore(dir, VERSION_1, {}, 'users')).rejects.toThrow(/a backup of the sink orders, not of users/)
  expect(readdirSync(join(dir, 'orders'))).toEqual(['0'])
  expect(await rowsOf(await opened(dir))).toEqual([{ id: 9 }])
})
