import { z } from 'zod'
import type { Extension } from '../extensions.ts'

/** A `class-name`. */
export const extension = z.custom<Extension>(
  (given) => (typeof given === 'string' ? given !== '' : Object(given) === given && !Array.isArray(given)),
  "expected a module's path, such as ./store.js or ./lib.js#Store",
)

/** Hazelcast's range, since a member may have to read it. */
export const wholeNumber = z.int().min(0).max(2_147_483_647)

export const inMemoryFormat = z.enum(['BINARY', 'OBJECT', 'NATIVE'])
export const evictionPolicy = z.enum(['NONE', 'LRU', 'LFU'])

export const NATIVE_SIZE_POLICIES = [
  'USED_NATIVE_MEMORY_SIZE',
  'USED_NATIVE_MEMORY_PERCENTAGE',
  'FREE_NATIVE_MEMORY_SIZE',
  'FREE_NATIVE_MEMORY_PERCENTAGE',
] as const

/** What is wrong with a limit, if anything. */
export function sizeProblem(policy: string, size: number, format: string): string | undefined {
  if (policy.endsWith('PERCENTAGE') && size > 100) return `${policy} takes a percentage, at most 100`
  if (policy.includes('NATIVE') && format !== 'NATIVE') return `${policy} needs in-memory-format: NATIVE`
  return undefined
}
