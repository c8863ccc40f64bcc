import fs from 'node:fs'
import { syncBuiltinESMExports } from 'node:module'
import { join, relative, sep } from 'node:path'
import { setImmediate } from 'node:timers/promises'
import { Level } from '../../src/state/level.ts'

export interface DurableStep {
  readonly action: 'write' | 'sync' | 'rename' | 'remove' | 'checkpoint'
  readonly path: string
}

/** What each call of node:fs/promises counts as, if it changes what a restart would find. */
const CALLS = {
  rename: 'rename',
  unlink: 'remove',
  rm: 'remove',
  truncate: 'remove',
  mkdir: undefined,
  readdir: undefined,
  readFile: undefined,
  stat: undefined,
} as const

/**
 * Takes over the files of the test kit. It tells of each durable step, and knows which bytes no sync has covered yet.
 * A call does its work at once and ends some turns later, so the seed and not the system orders them, at a third of the
 * cost. LevelDB keeps its own threads.
 */
export class SimulatedDisk {
  onStep = (_step: DurableStep) => {}
  readonly #below: (bound: number) => number
  /** For each file that was opened for writing, how much of it is sure to outlast a power cut. */
  readonly #syncedBytes = new Map<string, number>()
  readonly #undo: (() => void)[] = []

  constructor(below: (bound: number) => number) {
    this.#below = below
    const replace = (owner: any, name: string, standIn: (path: string, ...rest: any[]) => unknown) => {
      const original = owner[name]
      owner[name] = (path: any, ...rest: any[]) =>
        (String(path).includes('upsink-test-') ? standIn : original)(path, ...rest)
      this.#undo.push(() => (owner[name] = original))
    }
    for (const [name, action] of Object.entries(CALLS)) {
      replace(fs.promises, name, (path, ...rest) =>
        this.#call(() => {
          const result = (fs as any)[`${name}Sync`](path, ...rest)
          // A file that takes another's name is no more durable for that.
          const syncedBytes = name === 'rename' ? this.#syncedBytes.get(path) : undefined
          if (syncedBytes !== undefined) this.#syncedBytes.set(rest[0], syncedBytes)
          return result
        }, action && { action, path }),
      )
    }
    replace(fs.promises, 'open', (path, flags) => this.#call(() => this.#open(path, flags)))
    const openLevel = Level.open
    replace(Level, 'open', async (path, memory) => {
      const level = await openLevel(path, memory)
      const write = level.write.bind(level)
      level.write = () => write().then(() => this.onStep({ action: 'checkpoint', path }))
      return level
    })
    syncBuiltinESMExports()
  }

  async #call<T>(work: () => T, step?: DurableStep): Promise<T> {
    const result = work()
    if (step) this.onStep(step)
    while (this.#below(3) === 0) await setImmediate()
    return result
  }

  /** The part of a FileHandle that the state uses. */
  #open(path: string, flags: string) {
    const fd = fs.openSync(path, flags)
    if (flags !== 'r') this.#syncedBytes.set(path, fs.fstatSync(fd).size)
    const step = { action: 'write', path } as const
    const append = (content: Buffer | string) => this.#call(() => fs.writeFileSync(fd, content), step)
    let isClosed = false
    return {
      fd,
      writeFile: append,
      appendFile: append,
      write: (bytes: Buffer, at: number, length: number) =>
        this.#call(() => ({ bytesWritten: fs.writeSync(fd, bytes, at, length) }), step),
      writev: (buffers: Buffer[]) => this.#call(() => ({ bytesWritten: fs.writevSync(fd, buffers) }), step),
      sync: () => this.#call(() => undefined),
      datasync: async () => {
        const { size } = await this.#call(() => fs.fstatSync(fd))
        await this.#call(() => this.#syncedBytes.set(path, size), { action: 'sync', path })
      },
      close: async () => {
        if (!isClosed) fs.closeSync(fd)
        isClosed = true
      },
    }
  }

  /** Makes the copy that a kill has left into what a power cut might have: it loses any part of what was not synced. */
  cutPower(dir: string, copy: string) {
    for (const [path, syncedBytes] of this.#syncedBytes) {
      const copied = join(copy, relative(dir, path))
      if (!path.startsWith(dir + sep) || !fs.existsSync(copied)) continue
      const unsynced = fs.statSync(copied).size - syncedBytes
      if (unsynced > 0) fs.truncateSync(copied, syncedBytes + [0, this.#below(unsynced), unsynced][this.#below(3)])
    }
    this.#syncedBytes.clear()
  }

  close() {
    for (const undo of this.#undo) undo()
    syncBuiltinESMExports()
  }
}
