import { join } from 'node:path'
import { expect, test } from 'vitest'
import { type Edit, put, range, remove } from '../outbox/fake-host.ts'
import { copyAsIfKilled, scratchDir, seeded } from '../support/scratch.ts'
import { cachesOf, compacted, diffOf, Host, keyOf, pinsOf, rowsOf } from './harness.ts'

const RUNS = Number(process.env.UPSINK_TEST_RUNS ?? 8)
type Rows = Map<string, Buffer>

/** Numbers of both signs, short strings, and strings so long that a few fill a node. */
function idOf(index: number) {
  if (index % 7 === 0) return `${'long'.repeat(400)}${index}`
  return index % 3 === 0 ? `k${index}` : (index - 100) / 4
}

test.each(range(RUNS))('reads at past times agree with a model (seed %i)', async (seed) => {
  const below = seeded(seed)
  const keyCount = [12, 150, 600][seed % 3]
  const retentionMs = [60, 400, 1e9][below(3)]
  const caches = cachesOf(
    { 'segment-tree': 12_000, 'block-tree': 15_000, 'open-files': 2 },
    [2 ** 19, 2 ** 26][below(2)],
  )
  const host = new Host()
  let segments = await host.segments(caches, retentionMs)
  const past: { timeMs: number; rows: Rows }[] = [{ timeMs: 0, rows: new Map() }]
  const openScans: { pages: AsyncGenerator<any[]>; seen: string[]; expected: string[] }[] = []
  let compactions = 0

  const tableAt = (timeMs = Number.POSITIVE_INFINITY) => past.findLast((moment) => moment.timeMs <= timeMs)!.rows
  const someKey = () => keyOf(idOf(below(keyCount)))
  const someTime = () => host.nowMs - 1 - below(Math.min(retentionMs, host.nowMs - 999_990) - 1)
  const someRange = () => ({
    from: below(2) ? someKey() : undefined,
    to: below(2) ? someKey() : undefined,
    limit: below(3) ? undefined : below(20),
  })
  const within = (keys: Iterable<string>, { from, to }: { from?: Buffer; to?: Buffer }) =>
    [...keys].sort().filter((key) => (!from || key >= from.toString('hex')) && (!to || key <= to.toString('hex')))
  const scanOf = (rows: Rows, bounds: { from?: Buffer; to?: Buffer; limit?: number }) =>
    within(rows.keys(), bounds)
      .slice(0, bounds.limit)
      .map((key) => String(rows.get(key)))

  function commit() {
    const ids = new Set(range(1 + below(below(4) ? 5 : keyCount)).map(() => idOf(below(keyCount))))
    const edits = [...ids].map(
      (id): Edit => (below(4) ? put(id, 'x'.repeat(below(50) ? below(3) * 40 : 9000)) : remove(id)),
    )
    // Some commits share a millisecond.
    if (below(4) === 0) host.nowMs--
    host.commit(...edits)
    past.push({ timeMs: host.nowMs, rows: new Map(host.rows) })
    host.pass(below(4))
  }

  async function finishScans() {
    for (const { pages, seen, expected } of openScans.splice(0)) {
      for await (const page of pages) seen.push(...page.map(({ row }) => String(row)))
      expect(seen).toEqual(expected)
    }
  }

  async function restart(isCrash: boolean) {
    await finishScans()
    compactions += segments.status().compactions
    if (isCrash) {
      const dir = join(scratchDir({ inMemory: true }), 'segments')
      copyAsIfKilled(host.dir, dir)
      host.dir = dir
    }
    await segments.close()
    segments = await host.segments(caches, retentionMs)
  }

  async function read() {
    // The model has no floor, so no commit may follow at a time that was read.
    host.pass(1)
    const asOfMs = below(4) ? someTime() : undefined
    for (const key of range(5).map(someKey))
      expect((await segments.get(key, asOfMs))?.toString()).toBe(tableAt(asOfMs).get(key.toString('hex'))?.toString())
    const bounds = someRange()
    expect(await rowsOf(segments, bounds, asOfMs)).toEqual(scanOf(tableAt(asOfMs), bounds))

    const sinceMs = Math.min(someTime(), asOfMs ?? host.nowMs)
    const [before, after] = [tableAt(sinceMs), tableAt(asOfMs)]
    const differences = within(new Set([...before.keys(), ...after.keys()]), bounds)
      .map((key) => [key, before.get(key)?.toString(), after.get(key)?.toString()])
      .filter(([, previous, row]) => previous !== row)
    expect(await diffOf(segments, bounds, sinceMs, asOfMs)).toEqual(differences.slice(0, bounds.limit))
  }

  async function beginScan() {
    const pages = segments.pages()
    const first = (await pages.next()).value ?? []
    openScans.push({ pages, seen: first.map(({ row }: any) => String(row)), expected: scanOf(tableAt(), {}) })
  }

  for (let step = 0; step < 250; step++) {
    const choice = below(100)
    if (choice < 50) commit()
    else if (choice < 70) await segments.flush()
    else if (choice < 90) await read()
    else if (choice < 94) await beginScan()
    else if (choice < 96) await compacted(segments).then(finishScans)
    else await restart(choice < 98)
    const { segmentTree, blockTree, openFiles } = caches.stats()
    expect([segmentTree.bytes <= 12_000, blockTree.bytes <= 15_000, openFiles <= 2]).toEqual([true, true, true])
  }
  await finishScans()
  await compacted(segments)
  await read()
  await compacted(segments)
  expect(compactions + segments.status().compactions).toBeGreaterThan(0)
  expect(pinsOf(caches)).toBe(0)
  await segments.close()
  expect(host.files()).toHaveLength(segments.status().files)
  expect(caches.sizeBytes).toBe(0)
  expect(caches.stats().openFiles).toBe(0)
  expect(host.logs).toEqual([])
})
