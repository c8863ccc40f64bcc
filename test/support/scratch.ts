import { cpSync, existsSync, mkdtempSync, readdirSync, rmSync, statSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { onTestFinished } from 'vitest'

/** A folder that lasts as long as the current test. One `inMemory` spares a test that syncs thousands of times the disk. */
export function scratchDir({ inMemory = false } = {}) {
  const dir = mkdtempSync(join(inMemory && existsSync('/dev/shm') ? '/dev/shm' : tmpdir(), 'upsink-test-'))
  onTestFinished(() => rmSync(dir, { recursive: true, force: true, maxRetries: 3 }))
  return dir
}

/** A seeded source of whole numbers below a bound. */
export function seeded(seed: number) {
  let state = Math.imul(seed + 1, 0x9e3779b1)
  return (bound: number) => {
    state ^= state << 13
    state ^= state >>> 17
    state ^= state << 5
    return (state >>> 0) % bound
  }
}

export async function toArray<T>(items: AsyncIterable<T>) {
  const all: T[] = []
  for await (const item of items) all.push(item)
  return all
}

/** Copies an open state. LevelDB may compact meanwhile, so the copy is made again until nothing changed during it. */
export function copyAsIfKilled(from: string, to: string) {
  const listing = () =>
    JSON.stringify(
      readdirSync(from, { recursive: true }).map((name) => [name, statSync(join(from, String(name))).size]),
    )
  for (let attempt = 1; ; attempt++) {
    try {
      const before = listing()
      rmSync(to, { recursive: true, force: true })
      cpSync(from, to, { recursive: true })
      if (listing() === before) return
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'ENOENT' || attempt > 100) throw error
    }
  }
}
