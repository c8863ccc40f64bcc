import { setTimeout as sleep } from 'node:timers/promises'
import type { Logger } from 'pino'
import type { Partition } from '../../../src/changelog/message.ts'
import type { Positions } from '../../../src/pipeline/source.ts'
import { messageOf } from '../../../src/support/errors.ts'
import { Refusal } from '../client/errors.ts'
import { describePartition } from '../client/metadata.ts'
import type { Membership } from './membership.ts'
import { listPositions } from './positions.ts'

const EVERY_MS = 1000

/** Copies stored positions to the consumer group, for lag tools and as the trace by which a lost state shows. */
export class Mirror {
  readonly #membership: Membership
  readonly #topics: readonly string[]
  readonly #log: Logger
  readonly #signal: AbortSignal
  #latest: Positions | undefined
  readonly #copied = new Map<string, number>()
  #isRunning = false
  #hasWarned = false

  constructor(membership: Membership, topics: readonly string[], log: Logger, signal: AbortSignal) {
    this.#membership = membership
    this.#topics = topics
    this.#log = log
    this.#signal = signal
  }

  /** Tells of offsets that the group has already. */
  noteCopied(offsets: readonly (Partition & { readonly offset: number })[]): void {
    for (const one of offsets) this.#copied.set(describePartition(one), one.offset)
  }

  /** The first goes out at once, and then the latest one each second. */
  offer(positions: Positions): void {
    this.#latest = positions
    if (!this.#isRunning && !this.#signal.aborted) void this.#run()
  }

  /** One attempt. Gives whether there was anything new. */
  async flush(): Promise<boolean> {
    const positions = listPositions(this.#latest ?? {}, this.#topics)
    if (positions.every((one) => this.#copied.get(describePartition(one)) === one.offset)) return false
    await this.#membership.commit(positions)
    this.noteCopied(positions)
    return true
  }

  async #run(): Promise<void> {
    this.#isRunning = true
    while (!this.#signal.aborted) {
      const offered = this.#latest
      const wasBehind = await this.flush().catch((error) => this.#note(error))
      if (wasBehind) await sleep(EVERY_MS, undefined, { signal: this.#signal }).catch(() => {})
      else if (offered === this.#latest) break
    }
    this.#isRunning = false
  }

  /** An outage is already reported by the heartbeats. */
  #note(error: unknown): true {
    const isNews = error instanceof Refusal && !this.#hasWarned
    this.#log[isNews ? 'warn' : 'debug']({ cause: messageOf(error) }, 'cannot copy positions to the consumer group')
    this.#hasWarned ||= isNews
    return true
  }
}
