import { stringData } from '../../../../connectors/hazelcast/data.ts'
import type { Link, RawMap } from '../../../../connectors/hazelcast/link.ts'
import { pendingMapName } from '../../../../connectors/hazelcast/names.ts'
import { isPostgresStore } from '../../../../connectors/postgres/config.ts'
import type { Coordination } from '../../../coordination/coordination.ts'
import { messageOf, UpsinkError } from '../../../support/errors.ts'
import type { MapStoreConfig } from '../../config/map-store.ts'
import { idOf } from '../../keys.ts'
import type { MapEnvironment } from '../../load.ts'
import type { KeyLocks } from '../../standalone/key-locks.ts'
import type { StoreBackend } from '../../standalone/store/backend.ts'
import { openMapStore } from '../../standalone/store/open.ts'
import { lastByKey } from '../../standalone/values.ts'
import type { DirectEntries } from '../direct-entries.ts'
import type { IndexedTypes } from '../indexed-types.ts'
import { SharedLocks } from '../shared-locks.ts'
import { electionOf } from './election.ts'
import { Gaps } from './gaps.ts'
import { Mailbox } from './mailbox.ts'
import { PendingWrites } from './pending.ts'
import { StoreRunner } from './store-runner.ts'
import { StoredEntries, type StoredParts } from './stored-entries.ts'

export interface SharedEnvironment extends MapEnvironment {
  readonly coordination: Coordination
}

export interface MapParts {
  readonly link: Link
  readonly notes: RawMap
  readonly entries: DirectEntries
  readonly ownLocks: KeyLocks
  readonly types: IndexedTypes
  readonly membersEvict: boolean
}

/** The store of a shared map, as one process has it: reads, the initial load, and its turn at the writes. */
export class SharedStore {
  readonly entries: StoredEntries
  readonly gaps: Gaps
  isLoaded = false
  readonly #parts: StoredParts
  readonly #notes: RawMap
  #runner: StoreRunner | undefined
  #initialLoad: Promise<void> | undefined

  private constructor(parts: StoredParts, notes: RawMap) {
    this.#parts = parts
    this.#notes = notes
    this.gaps = parts.gaps
    this.entries = new StoredEntries(parts)
  }

  static async open(config: MapStoreConfig, map: MapParts, environment: SharedEnvironment): Promise<SharedStore> {
    const { name, baseDir, log, coordination } = environment
    const { link, notes } = map
    const pending = new PendingWrites(link, await link.mapInAdvance(pendingMapName(name)))
    const mailbox = await Mailbox.open(link, notes)
    const loader = await openMapStore(config, { map: name, baseDir })
    const sharedLocks = new SharedLocks(notes, (key) => stringData(`key/${idOf(key)}`), link.settings.timeout)
    const gaps = new Gaps(notes, map.membersEvict)
    const parts = { ...map, name, config, log, pending, gaps, mailbox, loader, sharedLocks }
    const store = new SharedStore(parts, notes)
    const lend = async (fence: bigint | undefined): Promise<{ backend: StoreBackend; close(): Promise<void> }> => {
      if (fence === undefined || !isPostgresStore(config)) return { backend: loader, close: async () => {} }
      const backend = await openMapStore(config, { map: name, baseDir, fence })
      return { backend, close: () => backend.close() }
    }
    if (loader.isWritable) {
      const elect = electionOf(name, coordination, notes)
      store.#runner = new StoreRunner({ ...parts, elect, lend, reconcile: (key) => store.entries.reconcile(key) })
    }
    return store
  }

  /** Without keys, it takes those that the store lists. */
  async loadAll(keys: readonly Buffer[] | undefined, replace: boolean): Promise<void> {
    const load = (some: readonly Buffer[]): Promise<unknown> =>
      this.entries.load(
        lastByKey(some, (key) => key),
        replace,
      )
    if (keys) return void (await load(keys))
    await this.gaps.filling(async () => {
      // A write that is still behind may have been evicted too.
      const behind: Buffer[] = []
      for await (const { key } of this.#parts.pending.all()) behind.push(key)
      await this.entries.load(behind, false)
      for await (const page of this.#parts.loader.keyPages()) await load(page)
    })
  }

  /** The first process to come loads the map for all. After a failure, the next call starts again. */
  whenLoaded(): Promise<void> {
    this.#initialLoad ??= this.#load(false)
    return this.#initialLoad
  }

  loadInBackground(isAfterLoss: boolean): void {
    const { link, log } = this.#parts
    if (isAfterLoss) this.#initialLoad = this.#load(true)
    this.whenLoaded().catch((error) => {
      if (!link.closed.aborted) log.error(`${messageOf(error)}. The next call that needs all entries tries again.`)
    })
  }

  async close(): Promise<void> {
    await this.#runner?.close()
    await this.#parts.loader.close()
  }

  async #load(isAfterLoss: boolean): Promise<void> {
    const note = stringData('loaded')
    try {
      await this.#parts.link.ready()
      if (isAfterLoss) await this.#notes.delete(note)
      if (!(await this.#notes.containsKey(note))) await this.loadAll(undefined, false)
      await this.#notes.set(note, stringData(''))
      this.isLoaded = true
    } catch (cause) {
      this.#initialLoad = undefined
      const message = `The map ${this.#parts.name} cannot be loaded from its store: ${messageOf(cause)}`
      throw new UpsinkError('UNAVAILABLE', message, { cause })
    }
  }
}
