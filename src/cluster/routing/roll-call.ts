import type { Router } from './router.ts'

/**
 * Finds out when every shard has read its source to the end, for one that would otherwise give up on a message that
 * another has yet to read. Nothing here is stored: a question that a crash loses is asked again.
 */
export class RollCall {
  readonly #router: Router
  /** By shard: the time of the last question that it answered, and of the last that it asked, on the asker's clock. */
  readonly #answered = new Map<number, number>()
  readonly #unanswered = new Map<number, number>()

  constructor(router: Router) {
    this.#router = router
  }

  /** Each of the others has been caught up at some time since this. */
  get allCaughtUpSinceMs(): number {
    const isComplete = this.#answered.size === this.#router.sharding.shardCount - 1
    return isComplete ? Math.min(...this.#answered.values()) : Number.NEGATIVE_INFINITY
  }

  get isAsked(): boolean {
    return this.#unanswered.size > 0
  }

  ask(nowMs: number): void {
    this.#router.tellAll({ kind: 'are you caught up', shard: this.#router.sharding.shard, askedAtMs: nowMs })
  }

  /** Call it only while this shard is caught up. */
  answer(): void {
    const { shard } = this.#router.sharding
    for (const [asker, askedAtMs] of this.#unanswered) this.#router.tell(asker, { kind: 'caught up', shard, askedAtMs })
    this.#unanswered.clear()
  }

  hearQuestion(shard: number, askedAtMs: number): void {
    this.#unanswered.set(shard, askedAtMs)
  }

  hearAnswer(shard: number, askedAtMs: number): void {
    this.#answered.set(shard, askedAtMs)
  }
}
