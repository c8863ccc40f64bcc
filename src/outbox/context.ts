import type { Logger } from 'pino'
import type { Subject } from 'rxjs'
import type { OutboxHost } from './host.ts'
import type { Ledger } from './ledger.ts'
import type { DestinationPlan } from './plan.ts'

/** Since the sink started. */
export interface DestinationCounters {
  /** Changes that the destination has acknowledged. */
  written: number
  batches: number
  /** Attempts that ended in an outage. */
  failures: number
  /** Changes that the destination refused, and that became dead letters. */
  rejected: number
  expired: number
  /** Changes sent at most once, with no answer. */
  abandoned: number
  fills: number
  /** Times that the backlog passed its quota and was merged by key. */
  merges: number
}

export function newCounters(): DestinationCounters {
  return { written: 0, batches: 0, failures: 0, rejected: 0, expired: 0, abandoned: 0, fills: 0, merges: 0 }
}

/** What the parts that serve one destination share. */
export interface ForwardingContext {
  readonly host: OutboxHost
  readonly plan: DestinationPlan
  readonly ledger: Ledger
  readonly log: Logger
  readonly counters: DestinationCounters
  /** The host's last durable commit. */
  durable(): number
  /** Whether the sink has yet to read what its source held at the start. */
  isCatchingUp(): boolean
  /** Says that something which others may be waiting for has changed: commits, progress or state. */
  readonly changed$: Subject<void>
}
