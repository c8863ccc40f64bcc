import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { MemoryBudget } from '../../src/state/memory-budget.ts'
import { Shard } from '../../src/state/shard.ts'
import { keyIn, Space, wholeSpace } from '../../src/state/spaces.ts'
import { systemClock } from '../../src/support/clock.ts'
import { copyAsIfKilled, scratchDir, seeded, toArray } from '../support/scratch.ts'

function openShard(dir: string, budget: MemoryBudget, clock = systemClock) {
  return Shard.open({ sink: 'orders', dir, budget, clock })
}

async function contentOf(shard: Shard) {
  const [slot, found] = [shard.slot(), new Map<string, string>()]
  const note = () => void found.set(slot.key.written().toString('utf8', 1), slot.value().toString('latin1'))
  await toArray(shard.visit(wholeSpace(Space.history), slot, note))
  return found
}

test.each([300_000, 3_000_000, 2 ** 28])(
  'records equal a Map with a budget of %i, edited during checkpoints and killed in them',
  async (bytes) => {
    const [root, below, model] = [scratchDir(), seeded(bytes), new Map<string, string>()]
    const budget = new MemoryBudget(bytes, 1)
    let dir = join(root, 'first')
    let shard = await openShard(dir, budget)
    for (let round = 0; round < 60; round++) {
      const slot = shard.slot()
      for (let i = 0; i < 400; i++) {
        // Keys that are not ASCII were once cut short by getSync.
        const name = `ключ ${below(4000)}`
        const key = keyIn(Space.history, Buffer.from(name))
        expect(slot.get(key)?.toString('latin1')).toBe(model.get(name))
        const value = below(4) === 0 ? undefined : String(round).repeat(below(4000) === 0 ? 200_000 : below(600))
        slot.set(key, value === undefined ? undefined : Buffer.from(value))
        if (value === undefined) model.delete(name)
        else model.set(name, value)
      }
      if (below(6) === 0) shard.checkpoint().catch(() => undefined)
      await shard.commit()
      if (round % 20 === 19) {
        const old = dir
        dir = join(root, String(round))
        copyAsIfKilled(old, dir)
        await shard.close()
        shard = await openShard(dir, budget)
      }
      await shard.makeRoom()
      expect(shard.sizeBytes).toBeLessThanOrEqual(bytes)
    }
    expect(await contentOf(shard)).toEqual(model)
    await shard.close()
  },
)

test.each([400_000, 2 ** 28])(
  'a visit meets in order each record that stays, wherever it lies, with a budget of %i',
  async (bytes) => {
    const [shard, below, model] = [await openShard(scratchDir(), new MemoryBudget(bytes, 1)), seeded(bytes), new Map()]
    const keyOf = (name: string) => keyIn(Space.history, Buffer.from(name))
    let staying = new Set<string>()
    const edit = async (count: number) => {
      for (let i = 0; i < count; i++) {
        const [name, value] = [String(below(1000)), below(3) === 0 ? undefined : 'v'.repeat(below(900))]
        shard.slot().set(keyOf(name), value === undefined ? undefined : Buffer.from(value))
        if (value !== undefined) model.set(name, value)
        else for (const names of [model, staying]) names.delete(name)
      }
      await (below(20) === 0 ? shard.checkpoint() : shard.makeRoom())
    }
    for (let round = 0; round < 8; round++) {
      await edit(below(1000))
      const [from, past] = [String(below(1000)), String(below(1000))].sort()
      const [slot, seen] = [shard.slot(), [] as [string, boolean][]]
      const note = () => {
        const name = slot.key.written().toString('utf8', 1)
        seen.push([name, slot.value().toString() === model.get(name)])
      }
      const isInRange = (name: string) => name >= from && name < past
      staying = new Set([...model.keys()].filter(isInRange))
      for await (const _ of shard.visit({ gte: keyOf(from), lt: keyOf(past) }, slot, note, () => 1 + below(60)))
        await edit(10)
      const names = [...new Set([...seen.map(([name]) => name), ...staying])].filter(isInRange).sort()
      expect(seen).toEqual(names.map((name) => [name, true]))
    }
    await shard.close()
  },
)

test('shards share one budget: a busy one takes memory back from an idle one', async () => {
  const budget = new MemoryBudget(4_000_000, 2)
  const shards = await Promise.all([openShard(scratchDir(), budget), openShard(scratchDir(), budget)])
  for (const shard of shards) {
    for (let i = 0; i < 2800; i++) {
      shard.slot().set(keyIn(Space.history, Buffer.from(String(i))), Buffer.alloc(1000))
      if (i % 100 === 99) await shard.makeRoom()
    }
  }
  expect(shards[0].sizeBytes + shards[1].sizeBytes).toBeLessThanOrEqual(budget.cacheBytes)
  expect(shards[0].sizeBytes).toBeLessThan(2_000_000)
  for (const shard of shards) expect((await contentOf(shard).finally(() => shard.close())).size).toBe(2800)
})

test('records that were once longer are packed, and none is evicted while all would fit', async () => {
  const budget = new MemoryBudget(8_000_000, 1)
  const shard = await openShard(scratchDir(), budget)
  for (let i = 0; i < 3000; i++) {
    for (const length of [1000, 2000, 1000])
      shard.slot().set(keyIn(Space.history, Buffer.from(String(i))), Buffer.alloc(length))
    if (i % 100 === 99) await shard.makeRoom()
  }
  expect(shard.sizeBytes).toBeLessThanOrEqual(budget.cacheBytes)
  expect(shard.cacheStats().evictions).toBe(0)
  expect((await contentOf(shard).finally(() => shard.close())).size).toBe(3000)
})

test.runIf(process.platform === 'linux')("LevelDB's tables do not count as resident memory", async () => {
  const dir = scratchDir()
  const shard = await openShard(dir, new MemoryBudget(2 ** 20, 1))
  for (let i = 0; i < 4000; i++) shard.slot().set(keyIn(Space.history, Buffer.from(String(i))), Buffer.alloc(1000, i))
  await shard.checkpoint()
  expect((await contentOf(shard)).size).toBe(4000)
  const mappings = readFileSync('/proc/self/maps', 'utf8').split('\n')
  expect(mappings.filter((line) => line.includes(join(dir, 'level/')))).toEqual([])
  await shard.close()
})

test('commit times never fall, though the clock does, even over a restart with an empty journal', async () => {
  const [dir, times] = [scratchDir(), [] as number[]]
  for (const timeMs of [5000, 1000]) {
    const shard = await openShard(dir, new MemoryBudget(2 ** 20, 1), { ...systemClock, nowMs: () => timeMs })
    shard.release(Number.POSITIVE_INFINITY)
    shard.log.commits$.subscribe((commit) => times.push(commit.timeMs))
    shard.slot().set(keyIn(Space.history), Buffer.of(1))
    await shard.close()
  }
  expect(times).toEqual([5000, 5000])
})
