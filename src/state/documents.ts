import type { Slot } from './slot.ts'
import { keyIn, Space } from './spaces.ts'

/** A small JSON value that is kept in memory and commits with the rows. Call `changed` after changing it. */
export interface Document<T> {
  value: T
  changed(): void
}

export class Documents {
  readonly #slot: Slot
  readonly #changed = new Map<Document<unknown>, Buffer>()

  constructor(slot: Slot) {
    this.#slot = slot
  }

  open<T>(name: string, initial: T): Document<T> {
    const key = keyIn(Space.document, Buffer.from(name))
    const stored = this.#slot.get(key)
    const document: Document<T> = {
      value: stored ? JSON.parse(stored.toString()) : initial,
      changed: () => void this.#changed.set(document, key),
    }
    return document
  }

  /** The text of a document as the records have it, which in a follower may be newer than any open one's value. */
  stored(name: string): string | undefined {
    return this.#slot.get(keyIn(Space.document, Buffer.from(name)))?.toString()
  }

  forgetChanges(): void {
    this.#changed.clear()
  }

  /** Puts the changed documents into the commit that is being sealed. */
  save(): void {
    for (const [document, key] of this.#changed) this.#slot.set(key, Buffer.from(JSON.stringify(document.value)))
    this.#changed.clear()
  }
}
