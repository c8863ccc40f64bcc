import { firstValueFrom, merge, timer } from 'rxjs'
import type { Shards } from '../service/shards.ts'
import { hasCode, UpsinkError } from '../support/errors.ts'
import type { Calls, Questions, Streams } from './calls.ts'
import { interleave } from './interleave.ts'
import { type Need, needOf, servingShard } from './serving-shard.ts'

/** How long a call waits for a shard that is moving. */
export const PATIENCE_MS = 10_000
const RETRY_MS = 250

/** Takes each call to the instance that has its shard, and waits while that shard moves. */
export class Dispatcher implements Calls {
  readonly allShards: readonly number[]
  readonly #sink: string
  readonly #shards: Shards
  readonly #local: Calls
  readonly #remote: (url: string) => Calls
  readonly #closing = new AbortController()

  constructor(sink: string, shards: Shards, local: Calls, remote: (url: string) => Calls) {
    this.#sink = sink
    this.#shards = shards
    this.#local = local
    this.#remote = remote
    this.allShards = Array.from({ length: shards.count }, (_, shard) => shard)
  }

  get shardCount(): number {
    return this.allShards.length
  }

  /** The empty string is this instance. */
  #placeOf(need: Need, shard: number): string | undefined {
    const shards = this.#shards
    return !shards.isShared || servingShard(shards, need, shard) ? '' : shards.ownerUrl(shard)
  }

  #callsFor(need: Need, shards: readonly number[]): Calls {
    const [place, ...others] = shards.map((shard) => this.#placeOf(need, shard))
    const hindrance = place === '' ? undefined : this.#shards.whyOutOfReach?.(shards[0])
    if (hindrance) throw hindrance
    if (place === undefined || others.some((other) => other !== place)) throw moving(this.#sink, shards[0])
    return place === '' ? this.#local : this.#remote(place)
  }

  async #patiently<T>(attempt: () => Promise<T>, signal?: AbortSignal): Promise<T> {
    for (let deadlineMs: number | undefined; ; ) {
      try {
        return await attempt()
      } catch (error) {
        if (!hasCode(error, 'UNAVAILABLE')) throw error
        deadlineMs ??= performance.now() + PATIENCE_MS
        if (performance.now() > deadlineMs) throw error
        await this.#nextChance(signal)
      }
    }
  }

  async #nextChance(signal: AbortSignal | undefined): Promise<void> {
    await firstValueFrom(merge(this.#shards.moved$, timer(RETRY_MS)))
    signal?.throwIfAborted()
    this.#closing.signal.throwIfAborted()
  }

  #shardsByPlace(need: Need): number[][] {
    const byPlace = new Map<string | undefined, number[]>()
    for (const shard of this.allShards) {
      const place = this.#placeOf(need, shard)
      byPlace.set(place, [...(byPlace.get(place) ?? []), shard])
    }
    return [...byPlace.values()]
  }

  ask<Name extends keyof Questions>(name: Name, shard: number, given: Questions[Name][0]): Promise<Questions[Name][1]> {
    return this.#patiently(() => this.#callsFor(needOf(name, given), [shard]).ask(name, shard, given))
  }

  askAll<Name extends keyof Questions>(name: Name, given: Questions[Name][0]): Promise<Questions[Name][1][]> {
    return Promise.all(this.allShards.map((shard) => this.ask(name, shard, given)))
  }

  /** It waits for the shards only until the first item; after that, a move fails it. */
  stream<Name extends keyof Streams>(
    name: Name,
    shards: readonly number[],
    given: Streams[Name][0],
    signal?: AbortSignal,
  ): AsyncIterable<Streams[Name][1]> {
    return this.#begun(() => this.#callsFor(needOf(name, given), shards).stream(name, shards, given, signal), signal)
  }

  /** One stream from each instance, for all the shards that it has, made into one. */
  gather<Name extends keyof Streams>(
    name: Name,
    given: Streams[Name][0],
    join: (streams: AsyncIterable<Streams[Name][1]>[]) => AsyncIterable<Streams[Name][1]>,
  ): AsyncIterable<Streams[Name][1]> {
    const need = needOf(name, given)
    return this.#begun(() =>
      join(this.#shardsByPlace(need).map((shards) => this.#callsFor(need, shards).stream(name, shards, given))),
    )
  }

  /**
   * One stream from each instance, with the items as they come. If a shard is away it fails, but only once it is worth
   * trying again, and the other instances' items come until then.
   */
  interleaved<Name extends keyof Streams>(
    name: Name,
    given: Streams[Name][0],
    signal: AbortSignal,
  ): AsyncIterable<Streams[Name][1]> {
    const need = needOf(name, given)
    const open = (shards: number[], leaving: AbortSignal): AsyncIterable<Streams[Name][1]> =>
      this.#failingLate(() => this.#callsFor(need, shards).stream(name, shards, given, leaving), leaving)
    return interleave((leaving) => this.#shardsByPlace(need).map((shards) => open(shards, leaving)), signal)
  }

  async *#failingLate<Item>(open: () => AsyncIterable<Item>, signal: AbortSignal): AsyncGenerator<Item> {
    try {
      yield* open()
    } catch (error) {
      if (hasCode(error, 'UNAVAILABLE')) await this.#nextChance(signal)
      throw error
    }
  }

  async *#begun<Item>(open: () => AsyncIterable<Item>, signal?: AbortSignal): AsyncGenerator<Item> {
    const { iterator, first } = await this.#patiently(async () => {
      const iterator = open()[Symbol.asyncIterator]()
      return { iterator, first: await iterator.next() }
    }, signal)
    try {
      for (let next = first; !next.done; next = await iterator.next()) yield next.value
    } finally {
      await iterator.return?.()
    }
  }

  get isClosed(): boolean {
    return this.#closing.signal.aborted
  }

  close(): void {
    this.#closing.abort(new UpsinkError('STOPPED', `The sink ${this.#sink} is closed.`))
  }
}

export function moving(sink: string, shard: number): UpsinkError {
  return new UpsinkError('UNAVAILABLE', `Shard ${shard} of ${sink} is moving between instances. Try again.`)
}
