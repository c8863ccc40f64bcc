// Each kind of file that a service stores is flipped, cut and removed. UPSINK_DAMAGE_ROUNDS tries more places.
// Backups and recordings have tests of their own, and test/soak does the same on real servers.

import { cpSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { startTest, type TestKit } from '../../src/testing/index.ts'
import { contents, newDir, openMap } from '../map/standalone/harness.ts'
import { copyAsIfKilled, seeded } from '../support/scratch.ts'
import { filesByKind, HARMS } from './harms.ts'
import { retractStream } from './workloads.ts'

const ROUNDS = Number(process.env.UPSINK_DAMAGE_ROUNDS ?? 1)
const timeout = 60_000 * ROUNDS
const SHARD_KINDS = [
  'journal/#.journal',
  'level/#.ldb',
  'level/#.log',
  'level/CURRENT',
  'level/MANIFEST-#',
  'shard.json',
]
const OUTBOX_KINDS = (name: string) => [`outbox/${name}/#/#.journal`, `outbox/${name}/ledger.json`]
const ALL_HARMS = Array.from({ length: ROUNDS }, () => Object.values(HARMS)).flat()

const workload = retractStream(seeded(1), 90)

/** Leaves changes in each kind of file, a spool among them, that the replica does not have yet. */
async function crashedKit() {
  const replica = { type: 'postgres', url: 'postgres://replica.invalid', quota: '700B' }
  const source = { topics: ['in'], format: workload.format }
  const orders = { source, key: ['id'], 'on-error': 'dead-letter', segments: {}, destinations: { replica } }
  const kit = await startTest({ sinks: { orders } } as any, { batchSize: 8 })
  await kit.send(workload.messages.slice(0, 30))
  await kit.drain()
  await kit.restart()
  kit.destination().isDown = true
  await kit.send(workload.messages.slice(30, 80))
  await kit.service.runners[0].table.shard.checkpoint()
  await kit.send(workload.messages.slice(80))
  kit.crash()
  kit.destination().isDown = false
  return kit
}

/** Starts again, and does what a refusal advises. */
async function mendedRows(kit: TestKit) {
  const run = async (rebuild?: string[]) => {
    await kit.restart({ rebuild })
    await kit.drain()
    return kit.table()
  }
  return run().catch(async ({ message }) => {
    if (message.includes('--rebuild orders')) return run(['orders'])
    expect(message).toContain('rewrite-segments orders')
    await kit.sink().rewriteSegments()
    return kit.table()
  })
}

const SINK_KINDS = [...SHARD_KINDS, ...OUTBOX_KINDS('replica'), 'segments/#.segment', 'segments/manifest.json']

test('a sink stores no kind of file that goes untried', async () => {
  await using kit = await crashedKit()
  expect([...filesByKind(join(kit.stateDir, 'orders/0')).keys()].sort()).toEqual(SINK_KINDS.toSorted())
})

test.for(SINK_KINDS)("damage to a sink's %s ends in the right table and replica", { timeout }, async (kind) => {
  const below = seeded(1)
  for (const harm of ALL_HARMS) {
    await using kit = await crashedKit()
    const paths = filesByKind(join(kit.stateDir, 'orders/0')).get(kind)!
    const done = harm(paths[below(paths.length)], below)
    await expect(mendedRows(kit), done).resolves.toEqual(workload.rows)
    expect(kit.destination().rows(), done).toEqual(workload.rows)
  }
})

/** A map has no source to read again, and a cut journal looks like a crash, so its last writes can be missing. */
test.for(['closed', 'killed'])(
  'a %s map that is damaged is refused, or is as it once was',
  { timeout },
  async (end) => {
    const [below, sound, dir] = [seeded(1), newDir(), newDir()]
    const settings = { 'hot-restart': { enabled: true, fsync: true } }
    const states: object[] = []
    let map = await openMap(settings)
    for (let step = 0; step < 12; step++) {
      if (step === 6) map = await map.stop().then(() => openMap(settings, map.dir))
      await (step % 4 === 3 ? map.remove(`key ${step - 2}`) : map.set(`key ${step}`, step))
      states.push(await contents(map))
    }
    if (end === 'closed') await map.stop()
    copyAsIfKilled(map.dir, sound)
    const kinds = [...filesByKind(join(sound, '.maps/m')).keys()]
    // Only the checkpoint of a close writes to LevelDB's log here.
    if (end === 'closed') expect(kinds.toSorted()).toEqual(SHARD_KINDS)
    for (const kind of kinds) {
      for (const harm of ALL_HARMS) {
        rmSync(dir, { recursive: true })
        cpSync(sound, dir, { recursive: true })
        const paths = filesByKind(join(dir, '.maps/m')).get(kind)!
        const done = `${kind} ${harm(paths[below(paths.length)], below)}`
        const outcome = await openMap(settings, dir)
          .then((opened) => contents(opened).finally(opened.stop))
          .catch((error) => error)
        const mayLackEnd = end === 'killed' && kind.startsWith('journal')
        if (outcome instanceof Error) expect(outcome.message, done).toMatch(/is damaged.*from a copy, or delete it/)
        else expect(states.slice(mayLackEnd ? 5 : -1), done).toContainEqual(outcome)
      }
    }
  },
)
