import { idOf } from '../../keys.ts'
import type { Expiry } from '../../map.ts'
import type { Memory } from '../memory.ts'
import type { Held, Verdict } from '../wan/merge.ts'
import { nextVersion, type Version } from '../wan/version.ts'
import type { MapDisk } from './map-disk.ts'
import type { KeptFacts } from './records.ts'

/** One change of one entry. */
export interface Write {
  readonly key: Buffer
  /** As JSON; undefined for a removal. */
  readonly value: Buffer | undefined
  /** Of a removal: the value that it ends, should that not be in memory. */
  readonly previous?: Buffer | undefined
  readonly expiry?: Expiry | undefined
  /** Of one that comes from another site. */
  readonly verdict?: Verdict | undefined
  /** Whether the value is the one that the key has already, and so no news to the store. */
  readonly keepsValue?: boolean | undefined
}

export interface RecorderSettings {
  readonly isHotRestart: boolean
  readonly writesBehind: boolean
  readonly hasTargets: boolean
}

/** Keeps a map's records in step with its memory. Nothing here waits: the caller commits. */
export class Recorder {
  readonly #disk: MapDisk
  readonly #memory: Memory
  readonly #settings: RecorderSettings
  /** The keys whose records are ahead of memory, until their commit is durable. */
  readonly #ahead = new Set<string>()

  constructor(disk: MapDisk, memory: Memory, settings: RecorderSettings) {
    this.#disk = disk
    this.#memory = memory
    this.#settings = settings
  }

  get #keepsEntries(): boolean {
    return this.#settings.isHotRestart || this.#disk.state.value.isReplicated
  }

  /** What the map has of a key, if it is replicated. */
  held(key: Buffer): Held | undefined {
    const disk = this.#disk
    if (!disk.state.value.isReplicated) return undefined
    const facts = this.#memory.factsOf(key)
    if (facts) {
      const head = disk.entries.get(key)?.head
      const version = head?.version ?? disk.firstVersion(head?.facts.updatedMs ?? facts.lastUpdateTimeMs ?? 0)
      return { version, state: 'live', hits: facts.hits ?? 0 }
    }
    const tombstone = disk.tombstones.get(key)?.head
    return tombstone && { version: tombstone.version, state: tombstone.state, hits: 0 }
  }

  /** Call `placed` once memory has the write too. */
  write({ key, value, expiry, verdict, keepsValue }: Write, nowMs: number): void {
    const disk = this.#disk
    const { writesBehind, hasTargets } = this.#settings
    const version = verdict?.version ?? this.#ownVersion(key, expiry, nowMs)
    const facts = this.#keepsEntries && value ? this.#factsAfter(key, expiry, nowMs) : undefined
    this.#ahead.add(idOf(key))
    if (facts && value) disk.keep(key, { facts, version }, value)
    else if (this.#keepsEntries) disk.bury(key, 'removed', version)
    const isBehind = writesBehind && !keepsValue
    if (isBehind || hasTargets) disk.publish(key, { isBehind, audience: verdict?.audience ?? 'all', version }, value)
  }

  placed(key: Buffer): void {
    this.#ahead.delete(idOf(key))
  }

  /** For an entry that stays as it is, and whose version knows more now. */
  learn(key: Buffer, { version, audience }: Verdict): void {
    const disk = this.#disk
    const live = this.#memory.valueOf(key)
    const state = live ? undefined : (disk.tombstones.get(key)?.head.state ?? 'dropped')
    if (state) disk.bury(key, state, version)
    else if (live) {
      const facts = disk.entries.get(key)?.head.facts ?? this.#factsAfter(key, undefined, version.timeMs)
      disk.keep(key, { facts, version }, live)
    }
    if (this.#settings.hasTargets && state !== 'dropped')
      disk.publish(key, { isBehind: false, audience, version }, live)
  }

  /** It is no write, so no other site is told, and it counts as older than any of theirs. */
  loaded(key: Buffer, value: Buffer, nowMs: number): void {
    if (!this.#keepsEntries) return
    const disk = this.#disk
    const version = this.held(key)?.version ?? (disk.state.value.isReplicated ? disk.firstVersion(0) : undefined)
    disk.keep(key, { facts: this.#factsAfter(key, undefined, nowMs), version }, value)
  }

  /** For an entry that was evicted or has expired. Says whether there is anything to commit. */
  dropped(key: Buffer): boolean {
    const record = this.#keepsEntries && !this.#ahead.has(idOf(key)) ? this.#disk.entries.get(key) : undefined
    if (record) this.#disk.bury(key, 'dropped', record.head.version)
    return record !== undefined
  }

  /** The keys of the entries that were evicted or have expired here, and that other sites may still have. */
  async *droppedKeys(): AsyncIterable<Buffer[]> {
    if (!this.#settings.hasTargets) return
    for await (const page of this.#disk.tombstones.pages()) {
      yield page.filter(({ head }) => head.state === 'dropped').map(({ key }) => key)
    }
  }

  #ownVersion(key: Buffer, expiry: Expiry | undefined, nowMs: number): Version | undefined {
    const disk = this.#disk
    if (!disk.state.value.isReplicated) return undefined
    const held = this.held(key)
    const isNew = held === undefined || held.state === 'removed'
    const { ttlMs, maxIdleMs } = expiry ?? {}
    const [count, hits] = [disk.nextCount(nowMs), held?.hits ?? 0]
    return nextVersion(held?.version, { site: disk.site, count, hits, nowMs, isNew, ttlMs, maxIdleMs })
  }

  #factsAfter(key: Buffer, expiry: Expiry | undefined, nowMs: number): KeptFacts {
    const before = this.#memory.factsOf(key)
    return {
      createdMs: before?.creationTimeMs ?? nowMs,
      updatedMs: nowMs,
      updates: before ? before.version + 1 : 0,
      hits: before?.hits ?? 0,
      ttlMs: expiry?.ttlMs,
      maxIdleMs: expiry?.maxIdleMs,
    }
  }
}
