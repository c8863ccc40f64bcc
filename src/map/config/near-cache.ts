import { z } from 'zod'
import { evictionPolicy, extension, inMemoryFormat, NATIVE_SIZE_POLICIES, sizeProblem, wholeNumber } from './parts.ts'

const eviction = z.strictObject({
  size: wholeNumber.default(10_000).describe('The limit: entries, megabytes or a percentage, by its policy'),
  'max-size-policy': z
    .enum(['ENTRY_COUNT', ...NATIVE_SIZE_POLICIES])
    .default('ENTRY_COUNT')
    .describe('What size measures'),
  'eviction-policy': evictionPolicy.optional().describe("Which entry goes first; by default the near cache's, or LRU"),
  'comparator-class-name': extension.optional().describe('A module that compares two entries: the lesser goes first'),
})

export const nearCacheSchema = z
  .strictObject({
    name: z.string().min(1).default('default').describe('Its name in statistics'),
    'max-size': wholeNumber
      .default(0)
      .describe('The most entries, given an eviction policy; with no size at all, the limit is 64 MiB'),
    'time-to-live-seconds': wholeNumber.default(0).describe('How long an entry stays; 0 for no limit'),
    'max-idle-seconds': wholeNumber.default(0).describe('How long an entry stays unread; 0 for no limit'),
    'eviction-policy': evictionPolicy.default('NONE').describe('Which entry goes first when it is full'),
    'invalidate-on-change': z.boolean().default(true).describe('Whether an entry goes when the map changes it'),
    'in-memory-format': inMemoryFormat.default('BINARY').describe('How values are held'),
    'cache-local-entries': z.boolean().default(false).describe('Whether entries that this process owns are cached too'),
    eviction: eviction.optional().describe('A further limit, and a policy that replaces the one above'),
  })
  .superRefine((cache, context) => {
    const refuse = (path: string[], message: string): void => context.addIssue({ code: 'custom', path, message })
    const { eviction } = cache
    const problem = eviction && sizeProblem(eviction['max-size-policy'], eviction.size, cache['in-memory-format'])
    if (problem) refuse(['eviction', 'max-size-policy'], problem)
    if (eviction?.['eviction-policy'] === 'NONE' && !eviction['comparator-class-name']) {
      refuse(['eviction', 'eviction-policy'], 'a limit needs LRU, LFU or a comparator')
    }
    if (!eviction && cache['max-size'] > 0 && cache['eviction-policy'] === 'NONE') {
      refuse(['max-size'], 'a limit needs eviction-policy: LRU or LFU')
    }
  })

export type NearCacheOptions = z.input<typeof nearCacheSchema>
export type NearCacheConfig = z.output<typeof nearCacheSchema>
