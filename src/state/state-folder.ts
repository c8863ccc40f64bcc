import { rename, rm } from 'node:fs/promises'
import { join, resolve } from 'node:path'
import { ClassicLevel } from 'classic-level'
import { messageOf, UpsinkError } from '../support/errors.ts'
import { makeFolder, syncFolder } from '../support/files.ts'
import { createIdentity } from './identity.ts'

/** The folder that holds every sink's state, locked for one process. */
export class StateFolder {
  readonly path: string
  /** Node has no file locks of its own, and LevelDB's ends with the process, however that ends. */
  readonly #lock: ClassicLevel

  private constructor(path: string, lock: ClassicLevel) {
    this.path = path
    this.#lock = lock
  }

  static async open(dir: string): Promise<StateFolder> {
    const path = resolve(dir)
    try {
      await makeFolder(path)
      return new StateFolder(path, await takeLock(join(path, '.lock')))
    } catch (error) {
      if (isLocked(error)) throw new UpsinkError('CONFLICT', `Another upsink is using the state in ${path}.`)
      const cause = messageOf((error as Error).cause ?? error)
      throw new UpsinkError('DISK', `The state folder ${path} cannot be used: ${cause}. Mend that and start again.`)
    }
  }

  shardDir(sink: string, shard: number): string {
    return join(this.path, sink, String(shard))
  }

  /** Replaces a shard by an empty one that knows it is a rebuild. A crash leaves the old one, none, or the new one. */
  async resetShard(sink: string, shard: number): Promise<void> {
    const dir = this.shardDir(sink, shard)
    const [fresh, old] = [`${dir}.new`, `${dir}.old`]
    await Promise.all([fresh, old].map((path) => rm(path, { recursive: true, force: true })))
    await Promise.all([makeFolder(fresh), makeFolder(dir)])
    await createIdentity(fresh, { isRebuilt: true })
    await rename(dir, old)
    await rename(fresh, dir)
    await syncFolder(join(this.path, sink))
    await rm(old, { recursive: true })
  }

  close(): Promise<void> {
    return this.#lock.close()
  }
}

function isLocked(error: unknown): boolean {
  return (error as { cause?: { code?: string } }).cause?.code === 'LEVEL_LOCKED'
}

async function takeLock(path: string): Promise<ClassicLevel> {
  const lock = new ClassicLevel(path)
  try {
    await lock.open()
  } catch (error) {
    if (isLocked(error)) throw error
    // The database holds nothing, so damage to it need not stop anyone.
    await ClassicLevel.destroy(path)
    await lock.open()
  }
  return lock
}
