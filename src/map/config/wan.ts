import { z } from 'zod'
import { plainName } from '../../config/units.ts'
import { MERGE_POLICIES, mergePolicyOf } from './merge-policy.ts'
import { extension } from './parts.ts'

const reference = z.strictObject({
  'merge-policy': z
    .string()
    .refine((name) => mergePolicyOf(name) !== undefined, `expected one of ${MERGE_POLICIES.join(', ')}`)
    .default('PassThrough')
    .describe('Who wins when the target has the key already'),
  map: plainName.optional().describe("The target's map; by default the one of this map's name"),
  filters: z.array(extension).default([]).describe('Modules that keep changes from being sent'),
  'republishing-enabled': z.boolean().default(true).describe('Whether changes that came from another site are sent on'),
})

/** By the name of a target under `wan-replication`. */
export const wanReferencesSchema = z.record(plainName, reference.prefault({}))

export type WanReference = z.output<typeof reference>
