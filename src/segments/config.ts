import { z } from 'zod'
import { duration, size } from '../config/units.ts'

/** A sink's `segments`. */
export const segmentsSchema = z.strictObject({
  retention: duration
    .prefault('7d')
    .describe('How far back as-of reads and diffs can go; 0 keeps only the current table'),
})

export type SegmentSettings = z.output<typeof segmentsSchema>

/** The limits of the caches that all sinks' segments share. */
export const segmentCachesSchema = z.strictObject({
  'segment-tree': size
    .optional()
    .describe(
      'The most memory for the B-trees that say which blocks can hold a key; about 6% of state.memory by default',
    ),
  'block-tree': size.optional().describe('The most memory for blocks of rows; about 18% of state.memory by default'),
  'open-files': z.int().min(1).optional().describe('The most segment files kept open for reading; 256 by default'),
})

export type SegmentCacheSettings = z.output<typeof segmentCachesSchema>

/** Why these limits do not fit a budget of `memoryBytes`, if they do not. */
export function segmentCachesProblem(settings: SegmentCacheSettings, memoryBytes: number): string | undefined {
  if ((settings['segment-tree'] ?? 0) + (settings['block-tree'] ?? 0) <= memoryBytes) return undefined
  return 'segment-tree and block-tree are parts of state.memory, and together exceed it'
}
