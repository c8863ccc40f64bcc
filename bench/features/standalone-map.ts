import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { type Config, type Service, type StandaloneMap, start } from '../../src/index.ts'
import type { Figure } from './figure.ts'

const WRITES = 200_000
const CALLERS = 256
const log = { level: 'warn' } as const
const noStore = { load: () => undefined, storeAll: () => undefined, deleteAll: () => undefined }

/** Many callers, each of whom waits for its write. */
async function fill(map: StandaloneMap, count: number): Promise<void> {
  let next = 0
  const caller = async (): Promise<void> => {
    while (next < count) await map.set(next++, { status: 'shipped', amount: next, note: 'leave it at the door' })
  }
  await Promise.all(Array.from({ length: CALLERS }, caller))
}

export async function run({ scale }: { readonly scale: number }): Promise<Figure[]> {
  const count = Math.ceil(WRITES * scale)
  const root = await mkdtemp(join(tmpdir(), 'upsink-bench-'))
  const open = (dir: string, config: Config): Promise<Pick<Service, 'map' | 'url' | 'close'>> =>
    start({ log, state: { dir: join(root, dir) }, ...config })
  const figures: Figure[] = []
  const measure = async (name: string, config: Config, work = fill, dir = name): Promise<void> => {
    const startMs = performance.now()
    const service = await open(dir, config)
    await work(service.map('m'), count)
    await service.map('m').delivered()
    figures.push({ name, value: (1000 * count) / (performance.now() - startMs), unit: 'entries/s' })
    await service.close()
  }
  const target = await open('target', { server: { port: 0 }, maps: { m: {} } })
  try {
    const hot = { maps: { m: { 'hot-restart': { enabled: true } } } }
    await measure('set, in memory', { maps: { m: {} } })
    await measure('set, hot-restart', hot, fill, 'hot')
    await measure('hot restart', hot, async () => undefined, 'hot')
    await measure('set, hot-restart with fsync', { maps: { m: { 'hot-restart': { enabled: true, fsync: true } } } })
    await measure('set, write-behind', {
      maps: { m: { 'map-store': { 'class-name': noStore, 'write-delay-seconds': 1 } } },
    })
    await measure('set, replicated to a site in the same process', {
      'wan-replication': { target: { url: target.url as string } },
      maps: { m: { 'wan-replication-ref': { target: {} } } },
    })
    return figures
  } finally {
    await target.close()
    await rm(root, { recursive: true, force: true })
  }
}
