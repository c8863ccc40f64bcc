import type { SegmentFacts } from './file/segment-writer.ts'

const LEAST_INPUTS = 4
/** Smaller files count as this large: what it costs to write one is mostly its syncs. */
const LEAST_BYTES = 2 ** 16
/** History that has been expired for a retention, or this long if that is longer, goes however little it is. */
const LEAST_PATIENCE_MS = 3_600_000

/** The neighbours from `start` up to `end`, of segments that go from the oldest to the newest. */
export interface Span {
  readonly start: number
  readonly end: number
}

/**
 * The longest span in which no file is larger than the rest together. A merge so at least doubles the file that a version
 * is in, and both the times it is written and the number of files grow only with the logarithm of the whole size.
 */
export function spanToMerge(segments: readonly SegmentFacts[], from: number): Span | undefined {
  let best: Span | undefined
  for (let start = from; start < segments.length; start++) {
    let [totalBytes, largestBytes] = [0, 0]
    for (let end = start + 1; end <= segments.length; end++) {
      const bytes = Math.max(segments[end - 1].sizeBytes, LEAST_BYTES)
      totalBytes += bytes
      largestBytes = Math.max(largestBytes, bytes)
      const wanted = best ? best.end - best.start : LEAST_INPUTS
      if (end - start >= wanted && 2 * largestBytes <= totalBytes) best = { start, end }
    }
  }
  return best
}

/** The segments that lie wholly before the horizon, once folding them into one version a key is worth its writing. */
export function spanToExpire(segments: readonly SegmentFacts[], horizonMs: number, keptMs: number): Span | undefined {
  const firstLive = segments.findIndex(({ untilMs }) => untilMs > horizonMs)
  const expired = firstLive < 0 ? segments : segments.slice(0, firstLive)
  const firstWithHistory = expired.find(({ historyBytes }, i) => i > 0 || historyBytes > 0)
  if (!firstWithHistory) return undefined
  const tableBytes = expired[0].sizeBytes - expired[0].historyBytes
  const historyBytes = expired.reduce((sum, { sizeBytes }) => sum + sizeBytes, -tableBytes)
  const isOverdue = firstWithHistory.untilMs + patienceMs(keptMs) <= horizonMs
  return isOverdue || 2 * historyBytes >= tableBytes ? { start: 0, end: expired.length } : undefined
}

/** The next horizon at which `spanToExpire` may answer otherwise. Infinite if it never will. */
export function nextExpiryMs(segments: readonly SegmentFacts[], horizonMs: number, keptMs: number): number {
  const times = segments
    .filter(({ historyBytes }, i) => i > 0 || historyBytes > 0)
    .flatMap(({ untilMs }) => [untilMs, untilMs + patienceMs(keptMs)])
  return Math.min(...times.filter((timeMs) => timeMs > horizonMs))
}

function patienceMs(keptMs: number): number {
  return Math.max(keptMs, LEAST_PATIENCE_MS)
}
