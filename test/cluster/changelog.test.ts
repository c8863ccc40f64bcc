import { readdirSync } from 'node:fs'
import fc from 'fast-check'
import { expect, onTestFinished, test } from 'vitest'
import { Random } from '../../bench/random.ts'
import { firstSummary, TAG } from '../../src/cluster/changelog/format.ts'
import { applyPatch, makePatch } from '../../src/cluster/changelog/patch.ts'
import { ObsoleteCopy, Replica } from '../../src/cluster/changelog/replica.ts'
import { ChangelogWriter } from '../../src/cluster/changelog/writer.ts'
import { MemoryBudget } from '../../src/state/memory-budget.ts'
import { keyIn, Space } from '../../src/state/spaces.ts'
import { systemClock } from '../../src/support/clock.ts'
import { Histories } from '../../strategies/histories.ts'
import { strategyFor } from '../../strategies/index.ts'
import { copyAsIfKilled, scratchDir } from '../support/scratch.ts'
import { MemoryChangelog } from './memory-changelog.ts'

const keyOf = (key: number) => keyIn(Space.history, Buffer.of(key))
const newDir = () => scratchDir({ inMemory: true })

async function follow(changelog: MemoryChangelog, dir = newDir(), clock = systemClock) {
  const shard = { sink: 'orders', dir, budget: new MemoryBudget(2 ** 24, 1), clock, isReplica: true }
  const hooks = { inTurn: (adopt: () => Promise<void>) => adopt(), beforeBulk: async () => {} }
  const replica = await Replica.open({ shard, changelog, ...hooks }, new AbortController().signal)
  onTestFinished(() => replica.close().catch(() => {}))
  await replica.catchUp()
  return replica
}

async function lead(changelog: MemoryChangelog, dir = newDir()) {
  const outlet = await changelog.fence()
  const replica = await follow(changelog, dir)
  await replica.stopFollowing()
  const { shard } = replica
  const summary = replica.bookmark?.summary ?? firstSummary({ stateId: 'state', isRebuilt: false }, Date.now())
  const writer = new ChangelogWriter({ shard, outlet, summary, whenSure: async () => {}, takeRouted: () => [] })
  shard.lead(writer)
  await writer.note()
  const slot = shard.slot()
  async function commit(edits: [number, Buffer | undefined][], changes = '') {
    for (const [key, value] of edits) slot.set(keyOf(key), value)
    slot.set(keyIn(Space.document, Buffer.from('positions')), Buffer.from(String(shard.sealedSequence)))
    shard.writeNetChanges = (out) => changes && out.next().text(changes)
    await shard.commit()
  }
  return { replica, shard, writer, commit }
}

const valueIn = ({ shard }: Replica, key: number) => shard.slot().get(keyOf(key))

/** Bytes that repeat nowhere, so that only a true copy shortens a patch. */
function noise(seed: number, length: number) {
  const random = new Random(seed + 1)
  return Buffer.alloc(length).map(() => random.below(256)) as Buffer
}

const splice = fc.record({ at: fc.nat(20_000), cut: fc.nat(300), added: fc.nat(300), seed: fc.nat() })
const spliced = (value: Buffer, { at, cut, added, seed }: Record<string, number>) => {
  const start = at % (value.length + 1)
  return Buffer.concat([value.subarray(0, start), noise(seed, added), value.subarray(start + cut)])
}

test('a patch gives the newer value, and is about as long as what was added', () => {
  fc.assert(
    fc.property(fc.nat(20_000), fc.array(splice, { maxLength: 5 }), (length, splices) => {
      const older = noise(length, length)
      const newer = splices.reduce(spliced, older)
      const patch = makePatch(older, newer, Number.POSITIVE_INFINITY)!
      expect(applyPatch(older, patch)!.equals(newer)).toBe(true)
      expect(patch.length).toBeLessThan(splices.reduce((sum, { added }) => sum + added + 120, 60))
    }),
    { seed: 1, numRuns: 200 },
  )
})

const edit = fc.record({
  key: fc.nat(3),
  what: fc.oneof(
    fc.constant(undefined),
    fc.record({ length: fc.constantFrom(0, 20, 1023, 1024, 3000, 15_000), seed: fc.nat() }),
    { arbitrary: splice, weight: 5 },
  ),
})
const step = fc.oneof(
  {
    arbitrary: fc.record({ edits: fc.array(edit, { maxLength: 3 }), changes: fc.constantFrom(0, 10, 9000) }),
    weight: 8,
  },
  fc.record({ compact: fc.nat(100) }),
  fc.record({ release: fc.nat(100) }),
  fc.record({ moveTo: fc.nat(2), wipes: fc.boolean() }),
)

test('whatever compaction takes, each next owner has the same records and every undelivered change', async () => {
  await fc.assert(
    fc.asyncProperty(
      fc.array(step, { minLength: 25, maxLength: 40 }),
      fc.constantFrom(1, 3, 1000),
      async (steps, page) => {
        const changelog = Object.assign(new MemoryChangelog(), { pageMessages: page })
        const dirs = [newDir(), newDir(), newDir()]
        const [model, changes] = [new Map<number, Buffer | undefined>(), ['']]
        let owner = await lead(changelog, dirs[0])
        let floor = 0
        for (const one of [...steps, { compact: 100 }, { moveTo: 1, wipes: false }, { moveTo: 2, wipes: true }]) {
          if ('compact' in one) changelog.compact((changelog.end * one.compact) / 100)
          else if ('release' in one) {
            floor = Math.max(floor, Math.floor(((changes.length - 1) * one.release) / 100))
            owner.writer.release(floor)
          } else if ('edits' in one) {
            const edits = one.edits.map(({ key, what }): [number, Buffer | undefined] => {
              model.set(
                key,
                what &&
                  ('length' in what
                    ? noise(what.seed, what.length)
                    : spliced(model.get(key) ?? noise(key, 2000), what)),
              )
              return [key, model.get(key)]
            })
            changes.push(String(changes.length % 10).repeat(one.changes))
            await owner.commit(edits, changes.at(-1))
          } else {
            await owner.replica.close()
            if (one.wipes) dirs[one.moveTo] = newDir()
            owner = await lead(changelog, dirs[one.moveTo])
            for (let key = 0; key < 4; key++)
              expect(valueIn(owner.replica, key)?.toString('hex')).toBe(model.get(key)?.toString('hex'))
            expect(owner.shard.sealedSequence).toBe(changes.length - 1)
            for (let after = floor; after < changes.length - 1; after++)
              expect((await owner.shard.read(after, 0))[0].changes.toString()).toBe(changes[after + 1])
          }
        }
        await owner.replica.close()
      },
    ),
    { seed: 1, numRuns: Number(process.env.UPSINK_TEST_RUNS ?? 15) },
  )
})

test.each(['LEGACY', 'VALUE', 'MAP', 'ADAPTIVE'] as const)(
  'under %s a change costs the changelog no more in a long history than in a short one',
  async (type) => {
    const changelog = Object.assign(new MemoryChangelog(), { pieceBytes: 2 ** 18 })
    const { shard } = await lead(changelog)
    const counters = { liveRows: 0, expiredRows: 0, layoutSwitches: 0 }
    const histories = new Histories(() => shard.slot(), strategyFor({ type, high: 50, low: 40 }), undefined, counters)
    const entry = (number: number) => ({
      hash: number,
      sizeBytes: 100,
      replaces: false,
      matches: () => true,
      writeTo(view: DataView, at: number) {
        new Uint8Array(view.buffer, view.byteOffset + at).set(noise(number, 100))
        view.setInt32(at, 100, true)
        view.setInt32(at + 4, number, true)
      },
    })
    async function bytesPerChange(key: number, depth: number) {
      const open = () => histories.open(new DataView(Uint8Array.of(key).buffer), 0, 1)
      open()
      for (let number = 0; number < depth; number++) histories.add(entry(number), number)
      await shard.commit()
      const before = changelog.writtenBytes
      for (let i = 0; i < 200; i++) {
        open()
        histories.retract(entry(i), depth + i)
        histories.add(entry(depth + i), depth + i)
        await shard.commit()
      }
      return (changelog.writtenBytes - before) / 200
    }
    expect(await bytesPerChange(1, 1000)).toBeLessThan(1.2 * (await bytesPerChange(2, 60)))
  },
)

test('a removed record and a delivered change leave nothing in the changelog', async () => {
  const changelog = new MemoryChangelog()
  const { commit, writer } = await lead(changelog)
  await commit([[1, noise(1, 10_000)]], 'first')
  await commit([[1, Buffer.concat([noise(1, 10_000), noise(2, 50)])]], 'second')
  await commit([[1, undefined]], 'third')
  writer.release(3)
  await writer.note()
  changelog.compact(changelog.end, { dropsTombstones: true })
  expect(changelog.messages.map(({ bytes, keyStart }) => bytes[keyStart])).toEqual([Space.document, TAG.summary])
  expect((await follow(changelog)).shard.sealedSequence).toBe(3)
})

test('a copy reads only what it lacks, unless tombstones that it has not seen may be gone', async () => {
  const changelog = new MemoryChangelog()
  const { commit } = await lead(changelog)
  await commit([
    [1, Buffer.from('kept')],
    [2, Buffer.from('deleted')],
  ])
  const dir = newDir()
  await (await follow(changelog, dir)).close()
  const lacking = changelog.end
  await commit([[2, undefined]])
  await commit([[3, Buffer.from('new')]])
  changelog.compact(changelog.end, { dropsTombstones: true })
  const muchLater = { ...systemClock, nowMs: () => Date.now() + changelog.tombstoneMs }
  const copy = newDir()
  copyAsIfKilled(dir, copy)
  await expect(follow(changelog, copy, muchLater)).rejects.toThrow(ObsoleteCopy)

  changelog.messages = changelog.messages.filter(({ offset }) => offset >= lacking)
  const replica = await follow(changelog, dir)
  expect([1, 3].map((key) => String(valueIn(replica, key)))).toEqual(['kept', 'new'])
  expect(readdirSync(dir).sort()).toEqual(['journal', 'level', 'shard.json'])
})

test('a fenced owner commits nothing more, to the changelog or to its own journal', async () => {
  const changelog = new MemoryChangelog()
  const old = await lead(changelog)
  await old.commit([[1, Buffer.from('before')]])
  const next = await lead(changelog)
  await expect(old.commit([[1, Buffer.from('stale')]])).rejects.toMatchObject({ code: 'UNAVAILABLE' })
  expect(old.shard.log.durable$.value).toBe(1)
  expect(String(valueIn(next.replica, 1))).toBe('before')
  expect(String(valueIn(await follow(changelog), 1))).toBe('before')
})
