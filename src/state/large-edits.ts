import { sliceOf } from '../support/bytes.ts'

/** The records of the open commit that are large or have been, each with its value from before if that was large. */
export class LargeEdits {
  /** A value of this length is large. */
  readonly fromBytes: number
  /** By key, as latin1. */
  #before = new Map<string, Buffer | undefined>()

  constructor(fromBytes: number) {
    this.fromBytes = fromBytes
  }

  /** Call it before the edit. `sealedLength` is that of the value after the key, or 0 if the commit has changed it. */
  note(view: DataView, keyStart: number, keyEnd: number, sealedLength: number): void {
    const name = sliceOf(view, keyStart, keyEnd).toString('latin1')
    if (this.#before.has(name)) return
    const isLarge = sealedLength >= this.fromBytes
    this.#before.set(name, isLarge ? Buffer.from(sliceOf(view, keyEnd, keyEnd + sealedLength)) : undefined)
  }

  take(): Map<string, Buffer | undefined> {
    const taken = this.#before
    this.#before = new Map()
    return taken
  }
}
