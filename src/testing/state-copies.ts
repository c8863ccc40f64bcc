import { cpSync, mkdtempSync, readdirSync, rmSync, statfsSync, statSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'

const MEMORY_FOLDER = '/dev/shm'
/** A container's is often tiny. */
const LEAST_FREE_BYTES = 2 ** 30
const MOST_COPY_ATTEMPTS = 100

const unremoved = new Set<string>()

function removeAll(): void {
  for (const dir of unremoved) removeScratchFolder(dir)
}

/** In memory where there is room, since a service syncs often. One that is still there at the exit goes then. */
export function makeScratchFolder(): string {
  const dir = mkdtempSync(join(hasRoomInMemory() ? MEMORY_FOLDER : tmpdir(), 'upsink-test-'))
  if (unremoved.size === 0) process.on('exit', removeAll)
  unremoved.add(dir)
  return dir
}

export function removeScratchFolder(dir: string): void {
  rmSync(dir, { recursive: true, force: true, maxRetries: 3 })
  unremoved.delete(dir)
  if (unremoved.size === 0) process.off('exit', removeAll)
}

function hasRoomInMemory(): boolean {
  try {
    const { bavail, bsize } = statfsSync(MEMORY_FOLDER)
    return bavail * bsize >= LEAST_FREE_BYTES
  } catch {
    return false
  }
}

/**
 * Copies an open state as a kill at this moment would leave it. Nothing new can begin while it holds the thread, but
 * what is under way may end, and LevelDB may compact, so the copy is made again until nothing has changed during it.
 */
export function copyAsIfKilled(from: string, to: string): void {
  const listing = (): string =>
    readdirSync(from, { recursive: true, encoding: 'utf8' })
      .map((name) => `${name} ${statSync(join(from, name)).size}`)
      .join()
  for (let attempt = 1; ; attempt++) {
    try {
      const before = listing()
      rmSync(to, { recursive: true, force: true })
      cpSync(from, to, { recursive: true })
      if (listing() === before) return
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'ENOENT' || attempt > MOST_COPY_ATTEMPTS) throw error
    }
  }
}
