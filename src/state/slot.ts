import { ByteWriter, copyBytes, hashBytes, sliceOf, viewOf } from '../support/bytes.ts'
import { offsetOf } from './arena.ts'
import { KEY, REMOVED, type RecordCache, VALUE_LENGTH } from './record-cache.ts'

/** What lies behind the cache. */
export type ReadFromDisk = (key: ByteWriter, hash: number) => Buffer | undefined

/**
 * A window on one record at a time, for reading and editing its value in place. Write a key into `key`, then `open`.
 * The window is good until the next await, or until another slot edits the same record.
 */
export class Slot {
  readonly key = new ByteWriter(64)
  view: DataView = this.key.view
  /** Where the value lies in `view`. */
  start = 0
  /** The value's length; negative if there is no record. */
  length = REMOVED
  /** Of the open key. */
  keyHash = 0
  readonly #cache: RecordCache
  readonly #readFromDisk: ReadFromDisk
  #address = 0

  constructor(cache: RecordCache, readFromDisk: ReadFromDisk) {
    this.#cache = cache
    this.#readFromDisk = readFromDisk
  }

  /** Gives whether the record exists. */
  open(): boolean {
    return this.#openCached(this.#hashOfKey())
      ? this.length >= 0
      : this.#adopt(this.#readFromDisk(this.key, this.keyHash))
  }

  /** As `open`, for a key that lies in another view and whose `hashBytes` is known. */
  openHashed(view: DataView, start: number, end: number, hash: number): boolean {
    this.key.length = 0
    this.key.range(view, start, end)
    return this.#openCached(hash) ? this.length >= 0 : this.#adopt(this.#readFromDisk(this.key, hash))
  }

  /** For a caller who knows what LevelDB holds for the key, or that it holds nothing that counts. */
  openKnowing(onDisk: Buffer | undefined): boolean {
    return this.#openCached(this.#hashOfKey()) ? this.length >= 0 : this.#adopt(onDisk)
  }

  #hashOfKey(): number {
    return hashBytes(this.key.view, 0, this.key.length)
  }

  #openCached(hash: number): boolean {
    this.keyHash = hash
    this.#address = this.#cache.find(this.key.view, 0, this.key.length, hash)
    if (this.#address === 0) {
      this.#cache.counts.misses++
      return false
    }
    this.#cache.counts.hits++
    this.#look()
    return true
  }

  #adopt(value: Buffer | undefined): boolean {
    this.length = REMOVED
    if (value === undefined) return false
    this.#address = this.#cache.insert(this.key.view, 0, this.key.length, this.keyHash, value.length, true)
    this.#look()
    copyBytes(viewOf(value), 0, value.length, this.view, this.start)
    return true
  }

  #look(): void {
    const at = offsetOf(this.#address)
    this.view = this.#cache.arena.viewAt(this.#address)
    this.start = at + KEY + this.key.length
    this.length = this.view.getInt32(at + VALUE_LENGTH, true)
  }

  /** Whether the record has changed in the commit that is being built. */
  get isChanged(): boolean {
    return this.#address !== 0 && this.#cache.isUnsealed(this.#address)
  }

  /** Must come before any write to the value. It keeps the bytes that fit, and may change `view` and `start`. */
  edit(length: number): void {
    if (this.#address === 0)
      this.#address = this.#cache.insert(this.key.view, 0, this.key.length, this.keyHash, length, false)
    this.#address = this.#cache.edit(this.#address, length)
    this.#look()
  }

  remove(): void {
    if (this.length >= 0) this.edit(REMOVED)
  }

  /** Opens a record, and gives a copy of its value. */
  get(key: Uint8Array): Buffer | undefined {
    this.key.length = 0
    this.key.buffer(key)
    return this.open() ? this.value() : undefined
  }

  /** Opens a record and replaces its value, or removes it. */
  set(key: Uint8Array, value: Uint8Array | undefined): void {
    this.key.length = 0
    this.key.buffer(key)
    this.open()
    if (value === undefined) {
      this.remove()
      return
    }
    this.edit(value.length)
    copyBytes(viewOf(value), 0, value.length, this.view, this.start)
  }

  /** A copy. */
  value(): Buffer {
    return Buffer.from(sliceOf(this.view, this.start, this.start + this.length))
  }
}
