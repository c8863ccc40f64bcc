import { cpSync, readdirSync, readFileSync, rmSync, statSync, truncateSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test, vi } from 'vitest'
import { Journal } from '../../src/state/journal.ts'
import { Level } from '../../src/state/level.ts'
import { change, MemoryTopic } from '../support/memory-source.ts'
import { copyAsIfKilled, scratchDir, seeded } from '../support/scratch.ts'
import { feed, openTable, rowsOf } from '../support/tables.ts'

const rows = (from: number, count: number) =>
  Array.from({ length: count }, (_, i) => ({ id: from + i, text: `row ${(from + i) ** 3}` }))
const adds = (from: number, count: number) => rows(from, count).map((row) => change('+I', row))

test('damage to any file gives the right table or a refusal that names --rebuild, never a wrong table', async () => {
  const [root, topic, below] = [scratchDir({ inMemory: true }), new MemoryTopic(), seeded(1)]
  const [live, sound, damaged] = ['live', 'sound', 'damaged'].map((name) => join(root, name))
  // This leaves rows in a table file, in several writes of LevelDB's log, and in the journal alone.
  const first = await openTable(live)
  await feed(first, topic.send(...adds(0, 1000))).finally(() => first.shard.close())
  const second = await openTable(live)
  second.shard.release(Number.POSITIVE_INFINITY)
  for (let from = 1000; from < 2500; from += 500)
    await feed(second, topic.send(...adds(from, 500))).then(() => second.shard.checkpoint())
  await feed(second, topic.send(...adds(2500, 500)))
  copyAsIfKilled(live, sound)
  await second.shard.close()

  const files = readdirSync(sound, { recursive: true })
    .map(String)
    .filter((name) => !/LOG|LOCK/.test(name))
  const refused = new Set<string>()
  for (const name of files) {
    const path = join(damaged, name)
    const flip = () => {
      const bytes = readFileSync(path)
      bytes[below(bytes.length)] ^= 1 << below(8)
      writeFileSync(path, bytes)
    }
    const cut = () => truncateSync(path, below(statSync(path).size))
    const remove = () => rmSync(path, { recursive: true })
    for (const damage of statSync(join(sound, name)).isDirectory()
      ? [remove]
      : [remove, cut, cut, flip, flip, flip, flip]) {
      rmSync(damaged, { recursive: true, force: true })
      cpSync(sound, damaged, { recursive: true })
      damage()
      const outcome = await openTable(damaged)
        .then((table) =>
          feed(table, topic)
            .then(() => rowsOf(table))
            .finally(() => table.shard.close()),
        )
        .catch((error) => error)
      if (Array.isArray(outcome)) expect(outcome, `${damage.name} ${name}`).toEqual(rows(0, 3000))
      else expect(outcome.message, `${damage.name} ${name}`).toContain('--rebuild orders')
      if (!Array.isArray(outcome)) refused.add(name.replace(/\d+/, ''))
    }
  }
  expect([...refused]).toEqual(
    expect.arrayContaining(['shard.json', 'level/.ldb', 'level/.log', 'level/CURRENT', 'journal/.journal']),
  )
})

test.each([
  ['the journal', Journal.prototype, 'append'],
  ['LevelDB', Level.prototype, 'write'],
])(
  'after one failed write to %s nothing more is written or shown, and a restart loses nothing',
  async (_, owner: any, method) => {
    const [dir, topic] = [scratchDir(), new MemoryTopic()]
    const table = await openTable(dir, { memoryBytes: 50_000 })
    await feed(table, topic.send(...adds(0, 500)))
    const write = vi.spyOn(owner, method).mockRejectedValueOnce(new Error('ENOSPC: no space left on device'))
    const failure = { code: 'DISK', message: expect.stringMatching(/no space left.*Make room.*--rebuild orders/) }
    await expect(feed(table, topic.send(...adds(500, 1500)))).rejects.toMatchObject(failure)
    await expect(rowsOf(table)).rejects.toMatchObject(failure)
    await table.shard.close()
    expect(write).toHaveBeenCalledTimes(1)
    write.mockRestore()

    const reopened = await openTable(dir)
    await feed(reopened, topic)
    expect([await rowsOf(reopened), reopened.counters.value.liveRows]).toEqual([rows(0, 2000), 2000])
    await reopened.shard.close()
  },
)
