import { readdir, rm } from 'node:fs/promises'
import type { Logger } from 'pino'
import type { OutboxHost } from '../outbox/host.ts'
import { hasCode, messageOf, type UpsinkError } from '../support/errors.ts'
import { makeFolder } from '../support/files.ts'
import { Mutex } from '../support/mutex.ts'
import type { SegmentCaches } from './cache/caches.ts'
import { damaged } from './errors.ts'
import { Segment } from './file/segment.ts'
import { type Pruning, SegmentWriter } from './file/segment-writer.ts'
import { LineUp } from './line-up.ts'
import {
  type Coverage,
  type Manifest,
  readManifest,
  removeManifest,
  segmentIdOf,
  segmentPath,
  writeManifest,
} from './manifest.ts'

export interface SegmentsHost extends OutboxHost {
  /** The last epoch before this one in which the shard made a commit. Without it, any epoch may have. */
  readonly lastWritingEpoch?: number | undefined
  /** Whether commits have their net changes also while segments are not open, as in a cluster. */
  readonly hasAllNetChanges?: boolean
  /** The oldest commit that the journal still has. */
  readonly firstSequence: number
  /** Makes a commit, if need be an empty one, whose time is later than this. Resolves once it is durable. */
  commitAfter(timeMs: number): Promise<void>
}

export interface ShelfChange extends Partial<Coverage> {
  readonly added?: Segment | undefined
  /** Neighbours, whose place `added` takes. Without any it becomes the newest. */
  readonly removed?: readonly Segment[]
}

const NO_COVERAGE: Coverage = { sequence: 0, floorMs: 0, imageMs: null, prunedMs: null }

/** A shard's folder of segments: which are in view, and how that changes at one stroke. */
export class Shelf {
  readonly sink: string
  readonly log: Logger
  readonly caches: SegmentCaches
  /** Replaced, never changed. */
  lineUp: LineUp
  coverage = NO_COVERAGE
  /** Whether the segments and the journal after them make up the table. If not, they must start from an image. */
  isContinuous = false
  /** Set while the manifest cannot be read. The files are then left as they are. */
  damage: UpsinkError | undefined
  writtenBytes = 0
  readonly #host: SegmentsHost
  readonly #changing = new Mutex()
  readonly #deletions = new Set<Promise<void>>()
  #nextId = 1

  private constructor(host: SegmentsHost, caches: SegmentCaches) {
    this.sink = host.sink
    this.log = host.log
    this.caches = caches
    this.lineUp = new LineUp([], caches.shortcuts)
    this.#host = host
  }

  get segments(): readonly Segment[] {
    return this.lineUp.segments
  }

  static async open(host: SegmentsHost, caches: SegmentCaches, durableSequence: number): Promise<Shelf> {
    const shelf = new Shelf(host, caches)
    await makeFolder(host.dir)
    const ids = (await readdir(host.dir)).map(segmentIdOf).filter((id) => id !== undefined)
    const manifest = await readManifest(host.dir).catch((error: unknown) => {
      if (!hasCode(error, 'STATE_DAMAGED')) throw error
      shelf.damage = damaged(host.sink, error.message)
    })
    shelf.#nextId = ids.reduce((next, id) => Math.max(next, id + 1), manifest?.nextId ?? 1)
    if (!shelf.damage) await shelf.#resume(manifest ?? undefined, durableSequence)
    return shelf
  }

  async #resume(manifest: Manifest | undefined, durableSequence: number): Promise<void> {
    const host = this.#host
    if (manifest && continues(manifest, host, durableSequence)) {
      const { sequence, floorMs, imageMs, prunedMs, gaps } = manifest
      this.coverage = { sequence, floorMs, imageMs, prunedMs, gaps }
      const segments = manifest.segments.map(
        ({ id, ...facts }) => new Segment(id, segmentPath(host.dir, id), facts, this),
      )
      this.lineUp = new LineUp(segments, this.caches.shortcuts)
      await this.change({})
    } else if (durableSequence === 0) {
      await this.change({ imageMs: host.isRebuilt || manifest ? host.clock.nowMs() : null })
    } else if (manifest) {
      host.log.warn('the segments lack commits that were made without them, so history starts again from now')
      await removeManifest(host.dir)
    }
    await this.removeStrays()
  }

  /** Call it only while no segment is being written. */
  async removeStrays(): Promise<void> {
    const { dir } = this.#host
    const kept = new Set(this.segments.map(({ id }) => id))
    for (const id of (await readdir(dir)).map(segmentIdOf))
      if (id !== undefined && !kept.has(id)) await rm(segmentPath(dir, id), { force: true })
  }

  /** A segment of what `fill` adds, for `change` to bring into view. Undefined if that comes to nothing. */
  async write(pruning: Pruning, fill: (writer: SegmentWriter) => Promise<void>): Promise<Segment | undefined> {
    const id = this.#nextId++
    const path = segmentPath(this.#host.dir, id)
    await makeFolder(this.#host.dir)
    const facts = await SegmentWriter.write(path, pruning, fill)
    this.writtenBytes += facts?.sizeBytes ?? 0
    return facts && new Segment(id, path, facts, this)
  }

  /** Whether none of them has been replaced. */
  holds(segments: readonly Segment[]): boolean {
    return segments.every((segment) => this.segments.includes(segment))
  }

  /** Makes a change durable, and then visible. False if it is dropped, since some of `removed` have gone meanwhile. */
  change({ added, removed = [], ...covered }: ShelfChange): Promise<boolean> {
    return this.#changing.run(async () => {
      if (!this.holds(removed)) {
        await added?.delete()
        return false
      }
      const at = removed.length > 0 ? this.segments.indexOf(removed[0]) : this.segments.length
      const prunedMs = laterOf(this.coverage.prunedMs, covered.prunedMs ?? null)
      const segments = this.segments.toSpliced(at, removed.length, ...(added ? [added] : []))
      await this.#show({ ...this.coverage, ...covered, prunedMs }, segments, added)
      return true
    })
  }

  /** Replaces all that is in view with an image of the table. */
  startFrom(image: Segment | undefined, sequence: number, imageMs: number): Promise<void> {
    const coverage = { sequence, floorMs: imageMs, imageMs, prunedMs: null }
    return this.#changing.run(() => this.#show(coverage, image ? [image] : [], image))
  }

  async #show(coverage: Coverage, segments: readonly Segment[], added: Segment | undefined): Promise<void> {
    await this.#save(coverage, segments, added)
    const gone = this.segments.filter((segment) => !segments.includes(segment))
    this.lineUp = new LineUp(segments, this.caches.shortcuts)
    this.coverage = coverage
    this.isContinuous = true
    this.damage = undefined
    for (const segment of gone) this.#deleteAfterReaders(segment)
  }

  async #save(coverage: Coverage, segments: readonly Segment[], added: Segment | undefined): Promise<void> {
    const { dir, stateId, epoch } = this.#host
    const listed = segments.map(({ id, facts }) => ({ id, ...facts }))
    try {
      await writeManifest(dir, { ...coverage, stateId, epoch, nextId: this.#nextId, segments: listed })
    } catch (error) {
      // The failure may have come after the new manifest took the old one's place.
      if (!(await readManifest(dir))?.segments.some(({ id }) => id === added?.id)) await added?.delete()
      throw error
    }
  }

  #deleteAfterReaders(segment: Segment): void {
    const deletion = segment
      .delete()
      .catch((error: unknown) => this.log.warn(`a segment stays until the next start: ${messageOf(error)}`))
      .finally(() => this.#deletions.delete(deletion))
    this.#deletions.add(deletion)
  }

  /** Call it once all cursors are closed. */
  async close(): Promise<void> {
    await Promise.all([...this.segments.map((segment) => segment.close()), ...this.#deletions])
  }
}

/** Commits that were made with segments off have no net changes, or have left the journal. */
function continues(manifest: Manifest, host: SegmentsHost, durableSequence: number): boolean {
  if (manifest.stateId !== host.stateId || manifest.sequence > durableSequence) return false
  if (manifest.sequence === durableSequence) return true
  if (manifest.sequence + 1 < host.firstSequence) return false
  return host.hasAllNetChanges || (host.lastWritingEpoch ?? host.epoch - 1) <= manifest.epoch
}

function laterOf(a: number | null, b: number | null): number | null {
  return a === null || b === null ? (a ?? b) : Math.max(a, b)
}
