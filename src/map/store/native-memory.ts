// A record is an i32 slot, an i32 length and the bytes. It is live while its slot's address points at it.

import { Arena, addressOf, aligned, type Chunk, offsetOf } from '../../state/arena.ts'
import { copyBytes, sliceOf, viewOf } from '../../support/bytes.ts'

const HEADER_BYTES = 8
/** Dead records may take this much, and as much as the live ones do, before any are moved. */
const SLACK_BYTES = 2 ** 19

let processBytes = 0

/** What the live values of all maps in this process take. */
export function nativeBytesOfProcess(): number {
  return processBytes
}

/** Byte strings off the JS heap. Each has a slot that stays the same as it is moved to close the gaps. */
export class NativeMemory {
  liveBytes = 0
  readonly #arena = new Arena()
  #addresses: number[] = []
  #freeSlots: number[] = []

  /** With the gaps. */
  get sizeBytes(): number {
    return this.#arena.sizeBytes
  }

  add(bytes: Buffer, start: number, end: number): number {
    const slot = this.#freeSlots.pop() ?? this.#addresses.length
    this.#write(slot, viewOf(bytes), start, end - start)
    this.#count(aligned(HEADER_BYTES + end - start))
    return slot
  }

  /** Valid until the next `free`. */
  read(slot: number): Buffer {
    const address = this.#addresses[slot]
    const [view, at] = [this.#arena.viewAt(address), offsetOf(address)]
    return sliceOf(view, at + HEADER_BYTES, at + HEADER_BYTES + view.getInt32(at + 4, true))
  }

  bytesOf(slot: number): number {
    const address = this.#addresses[slot]
    return aligned(HEADER_BYTES + this.#arena.viewAt(address).getInt32(offsetOf(address) + 4, true))
  }

  free(slot: number): void {
    this.#count(-this.bytesOf(slot))
    this.#addresses[slot] = 0
    this.#freeSlots.push(slot)
    // Values of some sizes leave much of each chunk unused, which no moving mends, so each call moves only a little.
    for (let steps = 2; steps > 0 && this.sizeBytes > 2 * this.liveBytes + SLACK_BYTES; steps--) {
      this.#arena.freeOldest((chunk) => this.#moveLive(chunk))
    }
  }

  clear(): void {
    while (this.#arena.chunks.length > 0) this.#arena.freeOldest(() => undefined)
    this.#count(-this.liveBytes)
    this.#addresses = []
    this.#freeSlots = []
  }

  #count(bytes: number): void {
    this.liveBytes += bytes
    processBytes += bytes
  }

  #write(slot: number, from: DataView, start: number, length: number): void {
    const address = this.#arena.allocate(aligned(HEADER_BYTES + length))
    const [view, at] = [this.#arena.viewAt(address), offsetOf(address)]
    view.setInt32(at, slot, true)
    view.setInt32(at + 4, length, true)
    copyBytes(from, start, length, view, at + HEADER_BYTES)
    this.#addresses[slot] = address
  }

  #moveLive(chunk: Chunk): void {
    const { view } = chunk
    for (let at = 0; at < chunk.usedBytes; ) {
      const [slot, length] = [view.getInt32(at, true), view.getInt32(at + 4, true)]
      if (this.#addresses[slot] === addressOf(chunk, at)) this.#write(slot, view, at + HEADER_BYTES, length)
      at += aligned(HEADER_BYTES + length)
    }
  }
}
