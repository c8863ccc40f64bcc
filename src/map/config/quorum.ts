import { z } from 'zod'
import { plainName } from '../../config/units.ts'

const quorum = z.strictObject({
  enabled: z.boolean().default(true).describe('Whether the rule holds'),
  'quorum-size': z.int().min(2).describe('The fewest members with which a map answers'),
  'quorum-type': z.enum(['READ', 'WRITE', 'READ_WRITE']).default('READ_WRITE').describe('What is refused below that'),
})

/** The top-level `quorum`: the rules that a `quorum-ref` names. */
export const quorumsSchema = z.record(plainName, quorum)

export type QuorumConfig = z.output<typeof quorum>
