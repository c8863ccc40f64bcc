import { z } from 'zod'
import { forwardingOptions } from '../../outbox/config.ts'
import { extension, wholeNumber } from './parts.ts'

export const mapStoreSchema = z.strictObject({
  enabled: z.boolean().default(true).describe('Whether the store is used'),
  'initial-mode': z.enum(['LAZY', 'EAGER']).default('LAZY').describe('EAGER opens the map only once it is loaded'),
  'class-name': extension.describe('The module of the store or loader, or postgres'),
  'write-delay-seconds': wholeNumber.default(0).describe('How long a write waits; 0 writes through'),
  'write-batch-size': wholeNumber.default(1).describe('The most entries in one write; below 2, all that are due'),
  'write-coalescing': z.boolean().default(true).describe("Whether only a key's last write within the delay is stored"),
  'on-error': z
    .enum(['stop', 'dead-letter'])
    .optional()
    .describe("What a write that is behind does if the store rejects it; by default stop, or the sink's on-error"),
  quota: forwardingOptions.quota.describe('The disk that the writes which are behind may take; 8GiB by default'),
  properties: z.record(z.string(), z.unknown()).default({}).describe('Given to the store'),
})

export type MapStoreConfig = z.output<typeof mapStoreSchema>
