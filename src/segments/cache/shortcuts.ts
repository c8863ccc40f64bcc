/** A slot's numbers: the key's hash, the line-up, `untilMs`, and then the spot's segment, offset and index. */
const SLOT_LENGTH = 6
/** So the slots take about a hundredth of what the blocks do. */
const BLOCK_BYTES_PER_SLOT = 4096

/** Where a version lies: in which of a shard's segments, in the block at which offset, and as which of its entries. */
export class Spot {
  segment = 0
  offset = 0
  index = 0
}

/**
 * Where point reads found their answers, so that the next read of a key goes straight to its block, past the trees and
 * filters of all newer files. A slot says only this: in one line-up of segments, no version follows the one at the spot
 * up to some time. Keys share slots, so the reader must check the key and the time that it finds there.
 */
export class Shortcuts {
  readonly #slots: Float64Array
  readonly #slotCount: number
  #lineUpCount = 0

  constructor(blockBytes: number) {
    this.#slotCount = 1 + Math.floor(blockBytes / BLOCK_BYTES_PER_SLOT)
    this.#slots = new Float64Array(SLOT_LENGTH * this.#slotCount)
  }

  /** A number for a list of segments, which no other has had. */
  newLineUp(): number {
    return ++this.#lineUpCount
  }

  /** Sets the spot if there is a shortcut. */
  recall(lineUp: number, keyHash: number, timeMs: number, spot: Spot): boolean {
    const slots = this.#slots
    const at = this.#slotOf(lineUp, keyHash)
    if (slots[at] !== keyHash || slots[at + 1] !== lineUp || slots[at + 2] < timeMs) return false
    spot.segment = slots[at + 3]
    spot.offset = slots[at + 4]
    spot.index = slots[at + 5]
    return true
  }

  note(lineUp: number, keyHash: number, untilMs: number, spot: Spot): void {
    const slots = this.#slots
    const at = this.#slotOf(lineUp, keyHash)
    slots[at] = keyHash
    slots[at + 1] = lineUp
    slots[at + 2] = untilMs
    slots[at + 3] = spot.segment
    slots[at + 4] = spot.offset
    slots[at + 5] = spot.index
  }

  #slotOf(lineUp: number, keyHash: number): number {
    return SLOT_LENGTH * (((keyHash ^ lineUp) & 0x7fffffff) % this.#slotCount)
  }
}
