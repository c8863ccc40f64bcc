import { copyFileSync, mkdirSync, mkdtempSync, readdirSync, rmSync, statfsSync, statSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { isDeepStrictEqual } from 'node:util'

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
  for (let attempt = 1; ; attempt++) {
    try {
      const before = listing(from)
      rmSync(to, { recursive: true, force: true })
      mkdirSync(to, { recursive: true })
      for (const [name, sizeBytes] of before) {
        if (sizeBytes === undefined) mkdirSync(join(to, name))
        else copyFileSync(join(from, name), join(to, name))
      }
      if (isDeepStrictEqual(listing(from), before)) return
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'ENOENT' || attempt > MOST_COPY_ATTEMPTS) throw error
    }
  }
}

/** Each folder, which has no size, comes before what is in it. */
function listing(root: string, folder = ''): [name: string, sizeBytes?: number][] {
  return readdirSync(join(root, folder), { withFileTypes: true }).flatMap((entry): [string, number?][] => {
    const name = join(folder, entry.name)
    return entry.isDirectory() ? [[name], ...listing(root, name)] : [[name, statSync(join(root, name)).size]]
  })
}
