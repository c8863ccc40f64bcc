import { existsSync, mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { onTestFinished } from 'vitest'

export { seeded } from '../../src/testing/seeded.ts'
export { copyAsIfKilled } from '../../src/testing/state-copies.ts'

/** A folder that lasts as long as the current test. One `inMemory` spares a test that syncs thousands of times the disk. */
export function scratchDir({ inMemory = false } = {}) {
  const dir = mkdtempSync(join(inMemory && existsSync('/dev/shm') ? '/dev/shm' : tmpdir(), 'upsink-test-'))
  onTestFinished(() => rmSync(dir, { recursive: true, force: true, maxRetries: 3 }))
  return dir
}

export async function toArray<T>(items: AsyncIterable<T>) {
  const all: T[] = []
  for await (const item of items) all.push(item)
  return all
}
