import { Observable, type Subscriber } from 'rxjs'
import { idOf } from './keys.ts'
import type { EntryEventType, MapWideEvent } from './map.ts'

/** An event before it is filtered and parsed: an encoded key, and values as JSON. */
export interface RawEntryEvent {
  readonly type: EntryEventType
  readonly key: Buffer
  readonly row?: Buffer | undefined
  readonly previous?: Buffer | undefined
  readonly isLocal: boolean
}

export type RawEvent = RawEntryEvent | Omit<MapWideEvent, 'map'>

/** Stands for every key. No id is empty. */
const ALL = ''

/**
 * Hands an embedded map's events to those who follow them, in order, and only after the change that made them is whole,
 * so that a listener may use the map. An event costs nothing for the listeners of other keys.
 */
export class ChangeHub {
  readonly #followers = new Map<string, Set<Subscriber<RawEvent>>>()
  #waiting: [Subscriber<RawEvent>, RawEvent][] = []
  #isClosed = false

  get isFollowed(): boolean {
    return this.#followers.size > 0
  }

  of(key: Buffer | undefined): Observable<RawEvent> {
    const id = key ? idOf(key) : ALL
    return new Observable((subscriber) => {
      if (this.#isClosed) return subscriber.complete()
      const followers = this.#followers.get(id) ?? new Set()
      this.#followers.set(id, followers.add(subscriber))
      return () => {
        followers.delete(subscriber)
        if (followers.size === 0) this.#followers.delete(id)
      }
    })
  }

  /** Copies the bytes that it keeps. */
  publish(event: RawEvent): void {
    const groups =
      'key' in event ? [this.#followers.get(ALL), this.#followers.get(idOf(event.key))] : this.#followers.values()
    let kept: RawEvent | undefined
    for (const followers of groups) {
      for (const follower of followers ?? []) {
        kept ??= 'key' in event ? copyOf(event) : event
        if (this.#waiting.push([follower, kept]) === 1) queueMicrotask(() => this.#deliver())
      }
    }
  }

  close(error?: unknown): void {
    this.#isClosed = true
    this.end(error)
  }

  /** Ends the subscriptions that there are, with the error if there is one. */
  end(error?: unknown): void {
    this.#deliver()
    for (const follower of [...this.#followers.values()].flatMap((followers) => [...followers])) {
      if (error) follower.error(error)
      else follower.complete()
    }
  }

  #deliver(): void {
    const due = this.#waiting
    this.#waiting = []
    for (const [follower, event] of due) follower.next(event)
  }
}

function copyOf({ type, key, row, previous, isLocal }: RawEntryEvent): RawEntryEvent {
  return {
    type,
    key: Buffer.from(key),
    row: row && Buffer.from(row),
    previous: previous && Buffer.from(previous),
    isLocal,
  }
}
