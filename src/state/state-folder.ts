import { existsSync } from 'node:fs'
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

  /** In a cluster, where this instance keeps its copy of a shard. */
  replicaDir(sink: string, shard: number): string {
    return join(this.path, sink, `shard-${shard}`)
  }

  /** In a cluster, where this instance keeps its name in the sink's group. */
  memberFile(sink: string): string {
    return join(this.path, sink, 'member.json')
  }

  /** Whether the sink has state here that a lone instance made, or a member of a cluster. */
  has(sink: string, kind: 'lone' | 'cluster'): boolean {
    return existsSync(kind === 'lone' ? this.shardDir(sink, 0) : this.memberFile(sink))
  }

  removeSink(sink: string): Promise<void> {
    return rm(join(this.path, sink), { recursive: true, force: true })
  }

  /** Replaces a shard by an empty one that knows it is a rebuild. */
  async resetShard(sink: string, shard: number): Promise<void> {
    await this.stageShard(sink, shard)
    await this.adoptStagedShard(sink, shard)
  }

  /** Makes an empty shard that knows it is a rebuild, beside the one in use, and gives its folder. */
  async stageShard(sink: string, shard: number): Promise<string> {
    const fresh = `${this.shardDir(sink, shard)}.new`
    await rm(fresh, { recursive: true, force: true })
    await makeFolder(fresh)
    await createIdentity(fresh, { isRebuilt: true })
    return fresh
  }

  /** A crash leaves the old shard, none, or the staged one. */
  async adoptStagedShard(sink: string, shard: number): Promise<void> {
    const dir = this.shardDir(sink, shard)
    const old = `${dir}.old`
    await Promise.all([rm(old, { recursive: true, force: true }), makeFolder(dir)])
    await rename(dir, old)
    await rename(`${dir}.new`, dir)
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
