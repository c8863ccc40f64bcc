// A thousand tables that hold ten times what the caches may, read at random.

import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setImmediate } from 'node:timers/promises'
import { SegmentCaches, type Segments } from '../../src/segments/index.ts'
import { DEFAULT_BUDGET_BYTES, MemoryBudget } from '../../src/state/memory-budget.ts'
import { Random } from '../random.ts'
import type { Figure } from './figure.ts'
import { keyOf, loadedSegments, rowOf } from './segments-host.ts'

const MIB = 2 ** 20
const TABLES = 1000
const ROWS_A_TABLE = 2500
const ROUNDS = 10
const READS_A_ROUND = 200_000

export async function run({ scale }: { scale: number }): Promise<Figure[]> {
  const dir = await mkdtemp(join(tmpdir(), 'upsink-bench-'))
  const rowCount = Math.ceil(ROWS_A_TABLE * scale)
  const limitBytes = (TABLES * rowCount * rowOf(0).length) / 10
  const caches = new SegmentCaches(new MemoryBudget(DEFAULT_BUDGET_BYTES, TABLES), {
    'segment-tree': Math.floor(0.25 * limitBytes),
    'block-tree': Math.floor(0.75 * limitBytes),
  })
  const tables: Segments[] = []
  try {
    while (tables.length < TABLES) tables.push(await loadedSegments(join(dir, String(tables.length)), rowCount, caches))
    const random = new Random(3)
    const reads = Math.ceil(READS_A_ROUND * scale)
    const residentMiB: number[] = []
    let mostCachedBytes = 0
    const startedMs = performance.now()
    for (let round = 0; round < ROUNDS; round++) {
      for (let read = 0; read < reads; read++) {
        const id = random.below(rowCount)
        const row = await random.pick(tables).get(keyOf(id))
        if (!row || (read % 100 === 0 && !row.equals(rowOf(id)))) throw new Error(`row ${id} is wrong`)
        mostCachedBytes = Math.max(mostCachedBytes, caches.sizeBytes)
      }
      await setImmediate()
      residentMiB.push(process.memoryUsage.rss() / MIB)
    }
    const rate = (1000 * ROUNDS * reads) / (performance.now() - startedMs)
    const heldBytes = tables.reduce((sum, table) => sum + table.status().bytes, 0)
    return [
      { name: 'point reads over 1,000 tables', value: rate, unit: 'rows/s' },
      { name: 'on disk', value: heldBytes / MIB, unit: 'MiB' },
      {
        name: 'most cached',
        value: mostCachedBytes / MIB,
        unit: 'MiB',
        peer: { name: 'limit', value: limitBytes / MIB },
      },
      {
        name: 'resident after all reads',
        value: residentMiB[ROUNDS - 1],
        unit: 'MiB',
        peer: { name: 'after the first tenth', value: residentMiB[0] },
      },
    ]
  } finally {
    await Promise.all(tables.map((table) => table.close()))
    await rm(dir, { recursive: true, force: true })
  }
}
