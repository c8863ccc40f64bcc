import { type ByteWriter, viewOf } from '../../support/bytes.ts'
import { idOf, keyOfId } from '../keys.ts'
import { Changes } from './changes.ts'
import { PageReader, PageWriter, Span } from './page.ts'

const MOST_PAGE_BYTES = 4096
/** A page's memory is a multiple of this, so that most changes leave it where it is. */
const PAGE_STEP_BYTES = 256
/** What V8 takes for a page's objects. */
const PAGE_OVERHEAD_BYTES = 200
/** Changes wait until they take this share of what the pages do, so that merging them costs each about the same. */
const WAITING_SHARE = 1 / 6
const LEAST_WAITING_BYTES = 2 ** 16
/** A merge holds the thread. */
const MOST_WAITING_BYTES = 2 ** 23
const NO_PAGE = Buffer.alloc(0)

const [reader, nextPage] = [new PageReader(), new PageReader()]
const [writer, splitter] = [new PageWriter(), new PageWriter()]

/**
 * An ordered set of byte strings off the JS heap. Changes wait, and are then sorted and merged into the pages together.
 * Made one by one, each misses the processor's cache many times, and they take as long as all the rest of a sink.
 */
export class SortedBytes {
  /** In order. None is empty. */
  readonly #pages: Buffer[] = []
  #pageBytes = 0
  #waiting: Changes | undefined

  get sizeBytes(): number {
    return this.#pageBytes + (this.#waiting?.sizeBytes ?? 0)
  }

  add(string: ByteWriter): void {
    this.#note(string, true)
  }

  delete(string: ByteWriter): void {
    this.#note(string, false)
  }

  /** From this text on or, descending, those before it. A text has a character for each byte. Change nothing meanwhile. */
  *from(text: string, isDescending = false): Generator<string> {
    this.settle()
    const edge = new Span(keyOfId(text))
    const strings = new PageReader()
    const { current } = strings
    const textOfCurrent = (): string => idOf(current.bytes, 0, current.length)
    for (let number = this.#pageOf(edge); this.#pages[number]; number += isDescending ? -1 : 1) {
      strings.open(this.#pages[number])
      if (isDescending) {
        const before: string[] = []
        for (; strings.hasCurrent && current.compare(edge) < 0; strings.next()) before.push(textOfCurrent())
        yield* before.reverse()
      } else {
        if (current.compare(edge) < 0) strings.passBefore(edge)
        for (; strings.hasCurrent; strings.next()) yield textOfCurrent()
      }
    }
  }

  /** Does now what the next read would have to. */
  settle(): void {
    const changes = this.#waiting
    this.#waiting = undefined
    for (changes?.next(); changes?.hasCurrent; ) {
      const number = this.#pageOf(changes.current)
      const next = this.#pages[number + 1]
      this.#replace(number, merge(this.#pages[number] ?? NO_PAGE, changes, next && nextPage.open(next).current))
    }
  }

  #note(string: ByteWriter, isAdd: boolean): void {
    this.#waiting ??= new Changes()
    this.#waiting.note(string, isAdd)
    const mostBytes = Math.min(MOST_WAITING_BYTES, LEAST_WAITING_BYTES + WAITING_SHARE * this.#pageBytes)
    if (this.#waiting.sizeBytes > mostBytes) this.settle()
  }

  #replace(number: number, merged: Buffer): void {
    const old: Buffer | undefined = this.#pages[number]
    const pages = merged.length > MOST_PAGE_BYTES ? split(merged) : merged.length > 0 ? [kept(merged, old?.buffer)] : []
    this.#pages.splice(number, 1, ...pages)
    for (const page of pages) this.#pageBytes += bytesOf(page)
    if (old) this.#pageBytes -= bytesOf(old)
  }

  /** The last page that starts with no greater string, or else the first. */
  #pageOf(string: Span): number {
    let low = 0
    for (let high = this.#pages.length - 1; low < high; ) {
      const middle = (low + high + 1) >> 1
      if (reader.open(this.#pages[middle]).current.compare(string) <= 0) low = middle
      else high = middle - 1
    }
    return low
  }
}

/** Takes the changes that come before `until`, and gives what they make of a page. That is valid until the next merge. */
function merge(page: Buffer, changes: Changes, until: Span | undefined): Buffer {
  const view = viewOf(page)
  const [old, changed] = [reader.open(page).current, changes.current]
  for (; changes.hasCurrent && (!until || changed.compare(until) < 0); changes.next()) {
    if (reader.hasCurrent && old.compare(changed) < 0) writer.addFrom(reader, view, changed)
    if (reader.hasCurrent && old.compare(changed) === 0) reader.next()
    if (changes.isAdd) writer.add(changed)
  }
  if (reader.hasCurrent) writer.addFrom(reader, view)
  return writer.take()
}

/** Into pages of about one size. */
function split(page: Buffer): Buffer[] {
  const shareBytes = page.length / Math.ceil(page.length / MOST_PAGE_BYTES)
  const pages: Buffer[] = []
  for (reader.open(page); reader.hasCurrent; reader.next()) {
    if (splitter.sizeBytes > shareBytes) pages.push(kept(splitter.take()))
    splitter.add(reader.current)
  }
  return [...pages, kept(splitter.take())]
}

/** A copy that lasts, in the spare memory if that has the right size. */
function kept(page: Buffer, spare?: ArrayBufferLike): Buffer {
  const roomBytes = PAGE_STEP_BYTES * Math.ceil(page.length / PAGE_STEP_BYTES)
  const copy = Buffer.from(spare?.byteLength === roomBytes ? spare : new ArrayBuffer(roomBytes), 0, page.length)
  copy.set(page)
  return copy
}

function bytesOf(page: Buffer): number {
  return PAGE_OVERHEAD_BYTES + page.buffer.byteLength
}
