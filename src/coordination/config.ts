import { z } from 'zod'
import { etcdSchema } from '../../connectors/etcd/config.ts'
import { duration, plainName } from '../config/units.ts'
import { EXPECTED_NAME, isObjectName } from './names.ts'

const DAY_MS = 24 * 3_600_000

const objectName = z.string().refine(isObjectName, EXPECTED_NAME)

function within(leastMs: number, expected: string): typeof duration {
  return duration.refine((ms) => ms >= leastMs && ms <= DAY_MS, `expected from ${expected} to 24h`)
}

function hasDistinctObjects(names: readonly string[]): boolean {
  return new Set(names.map((name) => name.split('@')[0])).size === names.length
}

const TWICE = 'an object is listed twice'

export const coordinationSchema = z
  .strictObject({
    etcd: etcdSchema.optional().describe('The cluster that holds the objects; without it they live in this process'),
    groups: z
      .record(plainName, z.strictObject({ etcd: etcdSchema.describe("The group's own cluster") }))
      .default({})
      .describe('Groups that live on another etcd cluster than the rest'),
    namespace: plainName.default('upsink').describe('Goes before every key, so that deployments can share a cluster'),
    'session-ttl': within(2000, '2s')
      .prefault('15s')
      .describe('How long a client that has died or is cut off keeps its locks and permits'),
    heartbeat: within(100, '100ms')
      .optional()
      .describe("The time between a session's heartbeats; by default a third of session-ttl"),
    timeout: within(100, '100ms').prefault('10s').describe('How long a call tries to reach etcd before it fails'),
    locks: z
      .array(objectName)
      .refine(hasDistinctObjects, TWICE)
      .default([])
      .describe('Locks as object@group; a name without a group then means that one'),
    semaphores: z
      .record(objectName, z.int().min(1))
      .refine((permits) => hasDistinctObjects(Object.keys(permits)), TWICE)
      .default({})
      .describe('The permits of semaphores, by object or object@group; a name without a group then means that one'),
  })
  .refine((given) => (given.heartbeat ?? 0) <= given['session-ttl'] / 2, {
    path: ['heartbeat'],
    message: 'expected at most half of session-ttl, or one late heartbeat would end the session',
  })

/** The `coordination` section as users write it. */
export type CoordinationConfig = z.input<typeof coordinationSchema>
export type CoordinationSettings = z.output<typeof coordinationSchema>
