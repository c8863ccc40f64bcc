import { NEVER, type Observable, of } from 'rxjs'
import { UpsinkError } from '../support/errors.ts'
import type { LocalShard } from './local-shard.ts'
import type { Shards } from './shards.ts'
import type { RunningStatus, SinkRunner } from './sink-runner.ts'

/** The one shard that a sink has on an instance that is no part of a cluster. */
export class LoneShards implements Shards {
  readonly count = 1
  readonly isShared = false
  readonly runners: readonly SinkRunner[]
  readonly moved$: Observable<void> = NEVER
  readonly lost$: Observable<number> = NEVER
  readonly error$: Observable<UpsinkError | undefined>
  readonly #opened: SinkRunner | UpsinkError

  /** Takes the running shard, or what kept its state from opening. */
  constructor(opened: SinkRunner | UpsinkError) {
    this.#opened = opened
    this.runners = opened instanceof UpsinkError ? [] : [opened]
    this.error$ = opened instanceof UpsinkError ? of(opened) : opened.error$
  }

  get #runner(): SinkRunner {
    if (this.#opened instanceof UpsinkError) throw this.#opened
    return this.#opened
  }

  shardOf(): number {
    return 0
  }

  readable(): LocalShard {
    return this.#runner.local
  }

  ownerUrl(): undefined {
    return undefined
  }

  get isReady(): boolean {
    return this.runners[0]?.isReady ?? false
  }

  status(): RunningStatus | undefined {
    return this.runners[0]?.status()
  }

  start({ isOffline, skip }: Parameters<Shards['start']>[0]): void {
    for (const runner of this.runners) {
      for (const position of skip) runner.pipeline.skip(position)
      if (isOffline) runner.startOffline()
      else runner.start()
    }
  }

  async caughtUp(): Promise<void> {
    await this.#runner.pipeline.caughtUp()
  }

  async drain(): Promise<void> {
    await this.#runner.drain()
  }

  async close(): Promise<void> {
    await this.runners[0]?.close()
  }
}
