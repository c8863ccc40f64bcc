import { rm } from 'node:fs/promises'
import { setImmediate } from 'node:timers/promises'
import type { Logger } from 'pino'
import { viewOf } from '../../support/bytes.ts'
import { crc32 } from '../../support/checksums.ts'
import { messageOf, UpsinkError } from '../../support/errors.ts'
import type { SegmentCaches } from '../cache/caches.ts'
import { FilePages } from '../cache/file-pages.ts'
import { type OpenFiles, SharedFile } from '../cache/open-files.ts'
import type { Page, PageCache } from '../cache/page-cache.ts'
import { Spot } from '../cache/shortcuts.ts'
import { copyVersion } from '../copied-row.ts'
import { damaged } from '../errors.ts'
import type { Allowance, Cursor, Run } from '../run.ts'
import { Place, timeMsAt } from '../version.ts'
import {
  childLinkAt,
  entryCount,
  entryStart,
  FILE_HEADER,
  FOOTER_BYTES,
  heightOf,
  LINK_BYTES,
  linkedChecksum,
  linkedLength,
  linkedOffset,
  mayHoldKey,
  searchNode,
} from './format.ts'
import type { SegmentFacts } from './segment-writer.ts'
import { type Tree, TreeCursor } from './tree-cursor.ts'

const POINT_READ: Allowance = { bytes: Number.POSITIVE_INFINITY }
/** The work between two turns of the event loop. */
const CHECK_STEP_BYTES = 2 ** 20

export interface SegmentOwner {
  readonly sink: string
  readonly log: Logger
  readonly caches: SegmentCaches
}

/** Reads one segment file through the caches. Nothing is read before it is asked for, and all that is read is checked. */
export class Segment implements Run {
  readonly id: number
  readonly facts: SegmentFacts
  readonly fromMs: number
  readonly untilMs: number
  /** The first damage that any read of it has met. */
  damage: UpsinkError | undefined
  readonly #file: SharedFile
  readonly #owner: SegmentOwner
  readonly #latest = this.#treeAt(0)
  readonly #earlier = this.#treeAt(LINK_BYTES)
  /** Undefined once the segment is out of view. */
  #pages: FilePages<Page> | undefined = new FilePages()
  #footer: DataView | undefined
  #userCount = 0
  #onUnused: (() => void) | undefined

  constructor(id: number, path: string, facts: SegmentFacts, owner: SegmentOwner) {
    this.id = id
    this.#file = new SharedFile(path)
    this.facts = facts
    this.fromMs = facts.fromMs
    this.untilMs = facts.untilMs
    this.#owner = owner
  }

  /** Tells the spot in which block it found the row, and where. */
  find(place: Place, spot = new Spot()): Buffer | undefined {
    const row = findIn(this.#latest, place, spot)
    return row ?? (place.timeMs < this.untilMs ? findIn(this.#earlier, place, spot) : undefined)
  }

  /** The row at the spot, if its block is cached, and it is of the place's key and no newer than its time. */
  findAt({ offset, index }: Spot, place: Place): Buffer | undefined {
    const page = this.#pages && this.#owner.caches.blockTree.find(this.#pages, offset)
    if (page === undefined) return undefined
    const row = rowIn(page.view, index, place)
    page.unpin()
    return row
  }

  cursors(timeMs: number, allowance: Allowance): Cursor[] {
    const trees = timeMs < this.untilMs ? [this.#latest, this.#earlier] : [this.#latest]
    return trees.map((tree) => new TreeCursor(tree, allowance, this.#use()))
  }

  /** Reads the whole file afresh, since the caches and an open descriptor can hide damage, and notes any that it finds. */
  async check(signal: AbortSignal): Promise<void> {
    const endUse = this.#use()
    const twin = new Segment(this.id, this.#file.path, this.facts, this.#owner)
    const cursors = twin.cursors(Number.NEGATIVE_INFINITY, { bytes: 0 })
    try {
      const start = new Place().set(Buffer.alloc(0), Number.POSITIVE_INFINITY)
      let bytes = 0
      for (const cursor of cursors) {
        for (let hasMore = cursor.seek(start); hasMore; hasMore = cursor.next()) {
          bytes += cursor.end - cursor.at
          if (bytes < CHECK_STEP_BYTES) continue
          bytes = 0
          await setImmediate()
          signal.throwIfAborted()
        }
      }
    } catch (error) {
      if (!twin.damage) throw error
      this.damage ??= twin.damage
    } finally {
      for (const cursor of cursors) cursor.close()
      await twin.close().finally(endUse)
    }
  }

  /** Keeps the file until the returned function is called. */
  #use(): () => void {
    this.#userCount++
    return () => {
      if (--this.#userCount === 0) this.#onUnused?.()
    }
  }

  /** Takes its pages out of both caches at once, and closes the file after its last reader. */
  async close(): Promise<void> {
    for (const page of this.#pages?.all() ?? []) page.cache.remove(page)
    this.#pages = undefined
    if (this.#userCount > 0) {
      await new Promise<void>((resolve) => {
        this.#onUnused = resolve
      })
    }
    this.#owner.caches.files.close(this.#file)
  }

  async delete(): Promise<void> {
    await this.close()
    await rm(this.#file.path, { force: true })
  }

  #treeAt(linkAt: number): Tree {
    return {
      hasDistinctKeys: linkAt === 0,
      root: (allowance) => {
        this.#footer ??= this.#readFooter()
        if (linkedLength(this.#footer, linkAt) === 0) return undefined
        return this.#pin(this.#owner.caches.segmentTree, this.#footer, linkAt, allowance)
      },
      child: (parent, index, allowance) => {
        const { segmentTree, blockTree } = this.#owner.caches
        return this.#pin(heightOf(parent) > 1 ? segmentTree : blockTree, parent, childLinkAt(parent, index), allowance)
      },
    }
  }

  #pin(cache: PageCache, view: DataView, linkAt: number, allowance: Allowance): Page {
    const cached = this.#pages && cache.find(this.#pages, linkedOffset(view, linkAt))
    return cached ?? this.#load(cache, view, linkAt, allowance)
  }

  #load(cache: PageCache, view: DataView, linkAt: number, allowance: Allowance): Page {
    const offset = linkedOffset(view, linkAt)
    const lengthBytes = linkedLength(view, linkAt)
    allowance.bytes -= lengthBytes
    const { blockTree, files, readAhead } = this.#owner.caches
    const source = cache === blockTree && allowance !== POINT_READ ? readAhead : files
    return cache.load(allowance.bytes >= 0 ? this.#pages : undefined, offset, lengthBytes, (bytes) => {
      if (crc32(this.#read(offset, lengthBytes, bytes, source)) !== linkedChecksum(view, linkAt))
        throw this.#damaged(`fails its checksum at byte ${offset}`)
    })
  }

  #readFooter(): DataView {
    const { sizeBytes, checksum } = this.facts
    if (!this.#read(0, FILE_HEADER.length, Buffer.alloc(FILE_HEADER.length)).equals(FILE_HEADER))
      throw this.#damaged('does not start as a segment of a version that this release reads')
    const footer = this.#read(sizeBytes - FOOTER_BYTES, FOOTER_BYTES, Buffer.alloc(FOOTER_BYTES))
    const linksBytes = 2 * LINK_BYTES
    if (crc32(footer.subarray(0, linksBytes)) !== checksum || footer.readUInt32LE(linksBytes) !== checksum)
      throw this.#damaged('fails the checksum of its footer')
    return viewOf(footer)
  }

  #read(
    offset: number,
    lengthBytes: number,
    into: Buffer,
    source: Pick<OpenFiles, 'read'> = this.#owner.caches.files,
  ): Buffer {
    let readBytes: number
    try {
      readBytes = source.read(this.#file, offset, lengthBytes, into)
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === 'ENOENT') throw this.#damaged('is missing')
      throw new UpsinkError('DISK', `The segment ${this.#file.path} cannot be read: ${messageOf(error)}.`, {
        cause: error,
      })
    }
    if (readBytes < lengthBytes) throw this.#damaged('is cut short')
    return into.subarray(0, lengthBytes)
  }

  #damaged(cause: string): UpsinkError {
    const error = damaged(this.#owner.sink, `The segment ${this.#file.path} ${cause}.`)
    if (!this.damage) this.#owner.log.error({ code: error.code }, error.message)
    this.damage ??= error
    return error
  }
}

function rowIn(block: DataView, index: number, place: Place): Buffer | undefined {
  const at = entryStart(block, index)
  const isAnswer = place.hasKeyOf(block, at) && timeMsAt(block, at) <= place.timeMs
  return isAnswer ? copyVersion(block, at, entryStart(block, index + 1)).row : undefined
}

function findIn(tree: Tree, place: Place, spot: Spot): Buffer | undefined {
  let page = tree.root(POINT_READ)
  if (page === undefined) return undefined
  try {
    for (;;) {
      const node: DataView = page.view
      const height = heightOf(node)
      if (height === 1 && !mayHoldKey(node, place)) return undefined
      const index = searchNode(node, place, 0)
      if (index === entryCount(node)) return undefined
      if (height === 0) {
        spot.offset = page.offset
        spot.index = index
        return rowIn(node, index, place)
      }
      const parent = page
      page = tree.child(node, index, POINT_READ)
      parent.unpin()
    }
  } finally {
    page.unpin()
  }
}
