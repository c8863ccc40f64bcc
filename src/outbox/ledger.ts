// Each destination has a folder in the outbox's, with its spools and ledger.json (state/json-file.ts). Version 1 of
// that file holds a `Progress`. The version also stands for how a window's changes are ordered, routed and cut into
// batches, since `Progress` counts them.

import { randomBytes } from 'node:crypto'
import { readdir, rm } from 'node:fs/promises'
import { join } from 'node:path'
import { readJsonFile, writeJsonFile } from '../state/json-file.ts'
import { makeFolder, syncFolder } from '../support/files.ts'
import { Mutex } from '../support/mutex.ts'
import type { CommitStamp } from './destination.ts'
import type { BatchLimits, Terms } from './plan.ts'
import type { Routes } from './routing.ts'
import { removeSpool, type SpoolFile } from './spool.ts'

const VERSION = 1
const FILE = 'ledger.json'

/** All that it takes to make the same batches again. */
export interface WindowRecord extends CommitStamp {
  readonly number: number
  /** It holds the commits after this one or, if undefined, the next frame of the first spool. */
  readonly after?: number | undefined
  readonly terms: Terms
  readonly limits: BatchLimits
  readonly routes: Routes
}

export interface SpoolRecord extends SpoolFile, CommitStamp {
  /** `merged` is a backlog past its quota, and `window` the open window of that backlog. */
  readonly kind: 'fill' | 'merged' | 'window'
  readonly terms: Terms
  framesDone: number
}

export interface LaneProgress {
  /** The mark that the destination is known to have. */
  mark?: string | undefined
  /** The next batch's sequence in the conversation. */
  batch: number
  /** How many of the window's changes, of any lane, are behind it. */
  done: number
  /** The most changes in the next batch, while a rejected row is being closed in on. */
  most?: number | undefined
  /** The window's changes that expired up to this time have been dealt with. */
  expiredUntilMs: number
  /** How far the dealing with those up to a later time has got. */
  sweep?: { readonly untilMs: number; done: number } | undefined
}

export interface Progress {
  readonly target: string
  /** The address, prefix and conversation that the lanes' progress belongs to. */
  address: string
  prefix: string
  conversation: string
  /** Whether anything may have been sent in this conversation. */
  hasSent: boolean
  isPaused: boolean
  /** A fill that is due. `level` also deletes the rows that only the destination has. */
  fill?: 'add' | 'level' | undefined
  /** Whether the fill is a rebuild's, which waits until the sink has caught up and accepts marks of other states. */
  isRebuild: boolean
  /** For that fill: as deletes, the rows that the state before may have left there, and the key that they had. */
  inherited?: (SpoolFile & { readonly key: readonly string[] }) | undefined
  /** The last commit that the destination has all of. */
  delivered: number
  /** The last commit that a window may have covered. */
  reached: number
  /** The last commit that has gone into a window or a spool. */
  cursor: number
  /** Oldest first, each for the commits after a sequence. */
  periods: { readonly after: number; readonly terms: Terms }[]
  routes: Routes
  windows: number
  window?: WindowRecord | undefined
  /** What comes before the commits after `cursor`. */
  spools: SpoolRecord[]
  lanes: LaneProgress[]
}

export function newConversation(): string {
  return randomBytes(4).toString('hex')
}

function spoolIds({ spools, inherited }: Readonly<Progress>): string[] {
  return [...spools, ...(inherited ? [inherited] : [])].map(({ id }) => id)
}

/** Where one destination's progress is kept. */
export interface LedgerStore {
  read(): Promise<Progress | undefined>
  /** Resolves once it is durable. Nobody changes it afterwards. */
  write(progress: Progress): Promise<void>
}

function fileIn(dir: string): LedgerStore {
  return {
    read: () => readJsonFile<Progress>(join(dir, FILE), VERSION),
    write: (progress) => writeJsonFile(join(dir, FILE), VERSION, progress),
  }
}

/** A destination's progress. Change it only in steps that leave it whole, since any wait may end in a save. */
export class Ledger {
  readonly dir: string
  readonly progress: Progress
  /** As it is on disk. */
  saved: Readonly<Progress>
  readonly #store: LedgerStore
  readonly #turns = new Mutex()
  #nextSave: Promise<void> | undefined

  private constructor(dir: string, progress: Progress, store: LedgerStore) {
    this.dir = dir
    this.#store = store
    this.progress = progress
    this.saved = structuredClone(progress)
  }

  /** Takes `fresh` unless the folder has progress for the same target. Removes the spools that a crash left over. */
  static async open(dir: string, fresh: Progress, store = fileIn(dir)): Promise<Ledger> {
    const stored = await store.read()
    const progress = stored?.target === fresh.target ? stored : { ...fresh, isPaused: stored?.isPaused ?? false }
    await makeFolder(dir)
    if (progress !== stored) await store.write(structuredClone(progress))
    for (const name of await readdir(dir)) {
      if (name !== FILE && !spoolIds(progress).includes(name)) await removeSpool(dir, name)
    }
    return new Ledger(dir, progress, store)
  }

  static async remove(dir: string): Promise<void> {
    await rm(join(dir, FILE), { force: true })
    await syncFolder(dir)
    await rm(dir, { recursive: true, force: true })
  }

  /** Resolves once the progress as it is now, or later, is durable. Calls that come during a write share the next. */
  save(): Promise<void> {
    this.#nextSave ??= this.#turns.run(async () => {
      this.#nextSave = undefined
      if (JSON.stringify(this.progress) === JSON.stringify(this.saved)) return
      const copy = structuredClone(this.progress)
      await this.#store.write(copy)
      const spent = spoolIds(this.saved).filter((id) => !spoolIds(copy).includes(id))
      this.saved = copy
      for (const id of spent) await removeSpool(this.dir, id)
    })
    return this.#nextSave
  }
}
