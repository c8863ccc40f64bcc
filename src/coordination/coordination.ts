import type { EtcdSettings } from '../../connectors/etcd/config.ts'
import { EtcdStore } from '../../connectors/etcd/store.ts'
import type { Value } from '../changelog/values.ts'
import { UpsinkError } from '../support/errors.ts'
import { AtomicReference } from './atomic-reference.ts'
import { type CoordinationSettings, coordinationSchema } from './config.ts'
import { EmbeddedStore } from './embedded-store.ts'
import { FencedLock } from './fenced-lock.ts'
import { Group } from './group.ts'
import { etcdOf, isLockShared, placementOf } from './placement.ts'
import { Semaphore } from './semaphore.ts'
import type { CoordinationStore } from './store.ts'

/** All the clients of a process meet here, as those of many processes meet in etcd. */
const embedded = new EmbeddedStore()

/** One client of locks, semaphores and references. It connects when first used, and is silent while it holds nothing. */
export class Coordination {
  readonly #settings: CoordinationSettings
  readonly #stores = new Map<EtcdSettings, CoordinationStore>()
  readonly #groups = new Map<string, Group>()
  /** Held weakly, so that a lock for each order leaves nothing behind. */
  readonly #objects = new Map<string, WeakRef<object>>()
  readonly #collected = new FinalizationRegistry<string>((id) => {
    if (!this.#objects.get(id)?.deref()) this.#objects.delete(id)
  })
  /** A new object would store the config's permits again, over those that were set since. */
  readonly #configured = new Set<Semaphore>()
  #closing: Promise<void> | undefined

  /** @internal */
  constructor(settings: CoordinationSettings = coordinationSchema.parse({})) {
    this.#settings = settings
  }

  /** The same name gives the same object. */
  getLock(name: string): FencedLock {
    const { object, group, name: full } = placementOf(this.#settings, 'lock', name)
    return this.#reuse(`lock ${full}`, () => new FencedLock(full, object, this.#group(group)))
  }

  getSemaphore(name: string): Semaphore {
    const { object, group, name: full, permits } = placementOf(this.#settings, 'semaphore', name)
    const semaphore = this.#reuse(`semaphore ${full}`, () => new Semaphore(full, object, this.#group(group), permits))
    if (permits !== undefined) this.#configured.add(semaphore)
    return semaphore
  }

  getAtomicReference<T = Value>(name: string): AtomicReference<T> {
    const { object, group, name: full } = placementOf(this.#settings, 'reference', name)
    return this.#reuse(`reference ${full}`, () => new AtomicReference<T>(full, object, this.#group(group)))
  }

  /** Whether other processes see this lock. */
  isShared(lock: string): boolean {
    return isLockShared(this.#settings, lock)
  }

  /** Lets go of all that it holds, and refuses all who wait. */
  close(): Promise<void> {
    this.#closing ??= this.#close()
    return this.#closing
  }

  async #close(): Promise<void> {
    await Promise.all([...this.#groups.values()].map((group) => group.close(closed())))
    for (const store of this.#stores.values()) store.close()
  }

  #reuse<T extends object>(id: string, create: () => T): T {
    if (this.#closing) throw closed()
    const known = this.#objects.get(id)?.deref()
    if (known) return known as T
    const made = create()
    this.#objects.set(id, new WeakRef(made))
    this.#collected.register(made, id)
    return made
  }

  #group(name: string): Group {
    const { namespace, 'session-ttl': ttlMs, heartbeat: heartbeatMs = ttlMs / 3 } = this.#settings
    const group = this.#groups.get(name) ?? new Group(this.#store(name, ttlMs), namespace, name, { ttlMs, heartbeatMs })
    this.#groups.set(name, group)
    return group
  }

  #store(group: string, ttlMs: number): CoordinationStore {
    const etcd = etcdOf(this.#settings, group)
    if (!etcd) return embedded
    const { timeout: timeoutMs } = this.#settings
    // A member that has gone silent must leave time to ask the others before the session ends.
    const attemptMs = Math.min(timeoutMs / 2, ttlMs / 5)
    const store = this.#stores.get(etcd) ?? new EtcdStore(etcd, { timeoutMs, attemptMs })
    this.#stores.set(etcd, store)
    return store
  }
}

function closed(): UpsinkError {
  return new UpsinkError('STOPPED', 'The coordination client is closed.')
}
