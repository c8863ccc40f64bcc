import { readdirSync } from 'node:fs'
import { join } from 'node:path'
import { onTestFinished } from 'vitest'
import { encodeKeyPart } from '../../src/changelog/key.ts'
import type { ScanRange } from '../../src/pipeline/table-reader.ts'
import type { SegmentCacheSettings } from '../../src/segments/config.ts'
import { SegmentCaches, Segments } from '../../src/segments/index.ts'
import { MemoryBudget } from '../../src/state/memory-budget.ts'
import { type Edit, eventually, FakeHost } from '../outbox/fake-host.ts'
import { scratchDir, toArray } from '../support/scratch.ts'

export const DAY_MS = 86_400_000
export const keyOf = (...values: unknown[]) =>
  Buffer.concat(values.map((value) => encodeKeyPart(JSON.stringify(value), false)))

export function cachesOf(settings: SegmentCacheSettings = {}, budgetBytes = 2 ** 28) {
  return new SegmentCaches(new MemoryBudget(budgetBytes, 1), settings)
}

/** A shard whose timers ring only when a test moves its time. */
export class Host extends FakeHost {
  override dir = join(scratchDir({ inMemory: true }), 'segments')
  lastWritingEpoch: number | undefined
  hasAllNetChanges = false
  readonly timers = new Set<{ atMs: number; ring: () => void }>()
  override readonly clock = {
    nowMs: () => this.nowMs,
    sleep: (durationMs: number, signal?: AbortSignal) =>
      new Promise<void>((ring, reject) => {
        signal?.throwIfAborted()
        const timer = { atMs: this.nowMs + durationMs, ring }
        this.timers.add(timer)
        signal?.addEventListener('abort', () => this.timers.delete(timer) && reject(signal.reason))
      }),
  }

  /** As in a shard, the times of commits never decrease. */
  override commit(...edits: Edit[]) {
    return this.#commitFrom(this.entries.at(-1)?.timeMs ?? 0, edits)
  }

  #commitFrom(leastMs: number, edits: Edit[]) {
    const nowMs = this.nowMs + (edits.length > 0 ? 1 : 0)
    this.nowMs = Math.max(nowMs, leastMs) - 1
    const sequence = super.commit(...edits)
    this.nowMs = nowMs
    return sequence
  }

  pass(durationMs: number) {
    this.nowMs += durationMs
    for (const timer of [...this.timers]) if (timer.atMs <= this.nowMs && this.timers.delete(timer)) timer.ring()
  }

  async segments(caches = cachesOf(), retention = 7 * DAY_MS) {
    this.epoch++
    const segments = await Segments.open({ ...this.bound(), dir: this.dir }, { retention }, caches)
    onTestFinished(() => segments.close())
    return segments
  }

  /** As it is now: a later epoch or folder is not this one's. */
  bound() {
    const { sink, shard, stateId, epoch, lastWritingEpoch, isRebuilt, dir, log, clock, durable$ } = this
    const life = this.dir
    return {
      ...{ sink, shard, stateId, epoch, lastWritingEpoch, isRebuilt, dir, log, clock, durable$ },
      hasAllNetChanges: this.hasAllNetChanges,
      firstSequence: this.released + 1,
      table: () => this.table(),
      read: (sequence: number, maxBytes: number) => this.read(sequence, maxBytes),
      bytesAfter: (sequence: number) => this.bytesAfter(sequence),
      release: (sequence: number) => life === this.dir && this.release(sequence),
      commitAfter: async (timeMs: number) => void this.#commitFrom(Math.floor(timeMs) + 1, []),
      freeze: this.freeze.bind(this),
      holdIntake: (reason: string) => this.holdIntake(reason),
      caughtUp: this.caughtUp,
      deadLetter: this.deadLetter,
    }
  }

  files() {
    return readdirSync(this.dir)
      .filter((name) => name.endsWith('.segment'))
      .map((name) => join(this.dir, name))
  }
}

export async function rowsOf(segments: Segments, range: ScanRange = {}, asOfMs?: number) {
  return (await toArray(segments.pages(range, asOfMs))).flat().map(({ row }) => String(row))
}

export async function diffOf(segments: Segments, range: ScanRange, sinceMs: number, untilMs?: number) {
  const differences = (await toArray(segments.diff(range, sinceMs, untilMs))).flat()
  return differences.map(({ key, previous, row }) => [key.toString('hex'), previous?.toString(), row?.toString()])
}

export const compacted = (segments: Segments) => eventually(() => !segments.status().isCompacting)
export const pinsOf = (caches: SegmentCaches) => caches.stats().segmentTree.pins + caches.stats().blockTree.pins
