import type { RetryPolicy } from '../support/backoff.ts'
import type { CommitStamp, Destination } from './destination.ts'
import type { ChangeView } from './view.ts'

export const MOST_LANES = 64

export type QualityOfService = 'exactly-once' | 'at-least-once' | 'at-most-once'
export type ExpiryPolicy = 'discard' | 'log' | 'redirect' | 'always-forward'
export type Placement = 'per-member' | 'per-jvm'

/** The settings that a change is stored under. It keeps them, whatever the config says later. */
export interface Terms {
  readonly prefix: string
  /** NO_TTL for none. */
  readonly defaultTtlMs: number
  readonly overridesTtl: boolean
  readonly onExpiry: ExpiryPolicy
  /** The name of the error handling, by which `redirects` is looked up. */
  readonly errorHandling?: string | undefined
}

export interface BatchLimits {
  readonly count: number
  readonly bytes: number
  /** If true nothing is merged: each change goes out, in order, and a batch ends before a key comes again. */
  readonly keepsRepeats?: boolean | undefined
}

/** One destination of one sink, with every option settled. */
export interface DestinationPlan {
  readonly name: string
  readonly destination: Destination
  readonly view?: ChangeView | undefined
  /** For one that holds more than the table does, and so is given only the changes from its first start on. */
  readonly isNeverFilled?: boolean | undefined
  /** For one that no write can harm: a mark that the state cannot account for calls for a fill, unless this throws. */
  readonly vetMark?: ((mark: CommitStamp) => void) | undefined
  /** What is written to, without the prefix. With another target it is a new destination. */
  readonly target: string
  /** Where the target is, without credentials. Stored changes follow it when it changes. */
  readonly address: string
  readonly qos: QualityOfService
  readonly terms: Terms
  /** Where each error handling sends expired changes. One that is not here makes dead letters of them. */
  readonly redirects: ReadonlyMap<string, Destination>
  /** What becomes of a row that the destination rejects. */
  readonly onError: 'stop' | 'dead-letter'
  readonly retry: RetryPolicy
  readonly batch: BatchLimits
  readonly lingerMs: number
  /** How long a change waits even if its batch is full. */
  readonly delayMs?: number | undefined
  readonly unitOfOrder?: readonly string[] | undefined
  readonly lanes?: number | undefined
  readonly routing: 'hash' | 'path-service'
  readonly placement: Placement
  /** The setting that put `placement` in the place of the destination's own. */
  readonly placementOverride?: string | undefined
  readonly quotaBytes: number
  /** The memory in which changes are merged. */
  readonly memoryBytes: number
}

/** The part of a plan that follows from the kind of destination. */
export type Connector = Pick<DestinationPlan, 'destination' | 'view' | 'target' | 'address' | 'batch'>
