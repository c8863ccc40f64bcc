import { z } from 'zod'
import { duration, plainName } from '../../config/units.ts'
import { attributeProblem } from '../query/path.ts'
import { mapStoreSchema } from './map-store.ts'
import { nearCacheSchema } from './near-cache.ts'
import { evictionPolicy, extension, inMemoryFormat, NATIVE_SIZE_POLICIES, sizeProblem, wholeNumber } from './parts.ts'
import { wanReferencesSchema } from './wan.ts'

const MOST_BACKUPS = 6
const backupCount = z.int().min(0).max(MOST_BACKUPS)

const maxSize = z.strictObject({
  policy: z
    .enum([
      'PER_NODE',
      'PER_PARTITION',
      'USED_HEAP_SIZE',
      'USED_HEAP_PERCENTAGE',
      'FREE_HEAP_SIZE',
      'FREE_HEAP_PERCENTAGE',
      ...NATIVE_SIZE_POLICIES,
    ])
    .default('PER_NODE')
    .describe('What max-size measures'),
  'max-size': wholeNumber.default(0).describe('Entries, megabytes or a percentage, by the policy; 0 for no limit'),
})

const mergePolicy = z.strictObject({
  'class-name': z.string().min(1).default('PutIfAbsentMergePolicy').describe('Who wins when both sides have the key'),
  'batch-size': wholeNumber.min(1).default(100).describe('How many entries are merged at once'),
})

const index = z.strictObject({ ordered: z.boolean().default(false).describe('Whether it serves ranges too') })

const entryListener = z.strictObject({
  'class-name': extension.describe("The listener's module"),
  'include-value': z.boolean().default(true).describe('Whether events carry the values'),
  local: z.boolean().default(false).describe('Whether it hears only of the entries that this process owns'),
})

const mapShape = z.strictObject({
  engine: z.enum(['embedded', 'hazelcast']).default('embedded').describe('In this process, or on a Hazelcast cluster'),
  'in-memory-format': inMemoryFormat.default('BINARY').describe('Values as text, as frozen objects, or off the heap'),
  'statistics-enabled': z.boolean().default(true).describe('Whether hits, times and operations are counted'),
  'optimize-queries': z.boolean().optional().describe('The old spelling of cache-deserialized-values: ALWAYS'),
  'cache-deserialized-values': z
    .enum(['NEVER', 'INDEX-ONLY', 'ALWAYS'])
    .optional()
    .describe('When a parsed value is kept beside its text; INDEX-ONLY by default'),
  'metadata-policy': z
    .enum(['CREATE_ON_UPDATE', 'OFF'])
    .default('CREATE_ON_UPDATE')
    .describe('Whether a value is examined as it is written, so that reads and queries need not'),
  'backup-count': backupCount.default(1).describe('Copies on other members, which a write waits for'),
  'async-backup-count': backupCount.default(0).describe('Copies on other members, which a write does not wait for'),
  'read-backup-data': z.boolean().default(false).describe('Whether a member answers from its copy, which may lag'),
  'time-to-live-seconds': wholeNumber.default(0).describe('How long an entry stays after a write; 0 for no limit'),
  'max-idle-seconds': wholeNumber.default(0).describe('How long an entry stays unused; 0 for no limit'),
  'eviction-policy': evictionPolicy
    .optional()
    .meta({ default: 'NONE' })
    .describe('Which entries go first when max-size is reached'),
  'map-eviction-policy-class-name': extension
    .optional()
    .describe('A module that compares two entries: the lesser goes first'),
  'max-size': z
    .union([wholeNumber.transform((size) => maxSize.parse({ 'max-size': size })), maxSize], {
      error: 'expected a number of entries, or { policy: PER_NODE, max-size: 1000 }',
    })
    .prefault({})
    .describe('The size at which eviction starts'),
  'eviction-percentage': z.int().min(0).max(100).default(25).describe('The share of the entries that go at once'),
  'min-eviction-check-millis': wholeNumber
    .optional()
    .describe('The least time between checks of max-size; by default 100 for the free heap, and 0 for the rest'),
  'merge-policy': z
    .union([z.string().transform((name) => mergePolicy.parse({ 'class-name': name || undefined })), mergePolicy], {
      error: "expected a policy's name, or { class-name: PutIfAbsentMergePolicy, batch-size: 100 }",
    })
    .prefault({})
    .describe('How the halves of a split Hazelcast cluster are joined'),
  'hot-restart': z
    .strictObject({
      enabled: z.boolean().default(false).describe('Whether the entries are in memory again after a restart'),
      fsync: z.boolean().default(false).describe('Whether a write waits until the disk has it'),
    })
    .prefault({})
    .describe('Keeps the map on disk'),
  'map-store': mapStoreSchema.optional().describe('A database that the map is loaded from and written to'),
  'near-cache': nearCacheSchema.optional().describe("A cache in the reader's process, for entries that lie elsewhere"),
  'wan-replication-ref': wanReferencesSchema.default({}).describe('The sites under wan-replication that get a copy'),
  'tombstone-ttl': duration
    .refine((ms) => ms > 0, 'expected more than 0')
    .prefault('7d')
    .describe('How long a replicated map remembers that an entry was removed'),
  indexes: z
    .record(
      z.string(),
      index.nullable().transform((given) => given ?? index.parse({})),
    )
    .default({})
    .describe('By attribute'),
  attributes: z
    .record(
      z.string().regex(/^[A-Za-z]\w*$/, 'expected letters, digits and "_", and a letter first'),
      z.strictObject({ extractor: extension.describe('The module that computes it from a value') }),
    )
    .default({})
    .describe('Computed attributes, by the name that filters and indexes use'),
  'entry-listeners': z.array(entryListener).default([]).describe('Told of each change'),
  'partition-lost-listeners': z.array(extension).default([]).describe('Modules that are told when data was lost'),
  'quorum-ref': plainName.optional().describe('The rule under quorum that says how many members the map needs'),
})

function checkMap(map: z.output<typeof mapShape>, context: z.RefinementCtx): void {
  const refuse = (path: string[], message: string): void => context.addIssue({ code: 'custom', path, message })
  const [optimizes, caching] = [map['optimize-queries'], map['cache-deserialized-values']]
  if (optimizes !== undefined && caching !== undefined && optimizes !== (caching === 'ALWAYS')) {
    refuse(['optimize-queries'], `${optimizes} conflicts with cache-deserialized-values: ${caching}; leave it out`)
  }
  const backups = map['backup-count'] + map['async-backup-count']
  if (backups > MOST_BACKUPS) refuse(['async-backup-count'], `with backup-count, at most ${MOST_BACKUPS} in all`)
  if (backups === 0 && map['read-backup-data']) refuse(['read-backup-data'], 'there is no backup to read')
  const { policy, 'max-size': size } = map['max-size']
  const problem = sizeProblem(policy, size, map['in-memory-format'])
  if (problem) refuse(['max-size'], problem)
  if (size > 0 && !map['eviction-policy'] && !map['map-eviction-policy-class-name']) {
    refuse(['max-size'], 'a limit needs eviction-policy: LRU or LFU')
  }
  for (const attribute of Object.keys(map.indexes)) {
    const fault = attributeProblem(attribute)
    if (fault) refuse(['indexes', attribute], fault)
  }
}

/** A sink's `map`, and each map under the top-level `maps`. */
export const mapSchema = mapShape
  .superRefine(checkMap)
  .transform((map) => ({ ...map, 'eviction-policy': map['eviction-policy'] ?? 'NONE' }))
export const mapsSchema = z.record(plainName, mapSchema)

export type MapOptions = z.input<typeof mapShape>
export type MapConfig = z.output<typeof mapSchema>
