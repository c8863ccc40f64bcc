import { HASH_SEED, mixHash } from '../../support/bytes.ts'
import type { Clock } from '../../support/clock.ts'
import { Alarm } from './alarm.ts'
import type { Entry } from './entry.ts'
import { EvictionOrder, type Ranking } from './eviction-order.ts'
import { type Gauge, gaugeOf } from './gauges.ts'
import type { HeldValues } from './held-values.ts'
import type { StoreSettings } from './settings.ts'

/** As in Hazelcast, so that PER_PARTITION means the same on both engines. */
const PARTITION_COUNT = 271
const SLOW_CHECK_INTERVAL_MS = 100

export interface EvictorHost {
  readonly entries: ReadonlyMap<string, Entry>
  readonly values: HeldValues
  readonly ranking: Ranking
  readonly clock: Clock
  readonly nativeLimitBytes: number
  /** Must call `forget`. */
  evict(entry: Entry): void
}

/** Keeps a store within its limits. */
export class Evictor {
  readonly #host: EvictorHost
  readonly #share: number
  readonly #partitionCount: number
  /** Of one partition. */
  readonly #mostEntries: number
  readonly #gauges: Gauge[]
  readonly #intervalMs: number
  readonly #hasLimits: boolean
  readonly #alarm: Alarm
  /** One for each partition. They are made for the first eviction, so a map that never fills pays nothing. */
  #orders: EvictionOrder[] | undefined
  #nextCheckMs = 0
  #lastWritten: Entry | undefined

  constructor({ limits, evictionPercentage, checkIntervalMs }: StoreSettings, host: EvictorHost) {
    this.#host = host
    this.#share = evictionPercentage / 100
    this.#partitionCount = limits.some(({ policy }) => policy === 'PER_PARTITION') ? PARTITION_COUNT : 1
    this.#mostEntries = Math.min(...limits.filter(({ policy }) => policy.startsWith('PER_')).map(({ size }) => size))
    this.#gauges = limits.flatMap((limit) => gaugeOf(limit, host.values, host.nativeLimitBytes) ?? [])
    this.#intervalMs = checkIntervalMs ?? (this.#gauges.some(({ isSlow }) => isSlow) ? SLOW_CHECK_INTERVAL_MS : 0)
    this.#hasLimits = limits.length > 0
    this.#alarm = new Alarm(host.clock, () => this.check())
  }

  /** After a write, and after any use that a comparator may rank. */
  note(entry: Entry): void {
    if (!this.#orders) return
    const order = this.#orderOf(entry, this.#orders)
    if (entry.standing) order.reorder(entry)
    else order.add(entry)
  }

  forget(entry: Entry): void {
    if (this.#orders && entry.standing) this.#orderOf(entry, this.#orders).remove(entry)
    if (entry === this.#lastWritten) this.#lastWritten = undefined
  }

  /** Evicts, now or when the next check is due, but never the entry that was written last. */
  check(written = this.#lastWritten): void {
    this.#lastWritten = written
    if (!this.#hasLimits || !this.#isCheckDue()) return
    if (this.#host.entries.size > this.#mostEntries) {
      const orders = this.#madeOrders()
      for (const order of written && this.#intervalMs === 0 ? [this.#orderOf(written, orders)] : orders) {
        this.#evictShare(order.size, () => order.size > this.#mostEntries, order)
      }
    }
    for (const gauge of this.#gauges) this.#evictShare(this.#host.entries.size, gauge.read())
  }

  /** Evicts no more than it must. */
  evictWhile(isOver: () => boolean, order?: EvictionOrder): void {
    while (isOver()) {
      const victim = (order ?? this.#fullestOrder()).next(this.#lastWritten)
      if (!victim) return
      this.#host.evict(victim)
    }
  }

  clear(): void {
    this.#orders = undefined
    this.#lastWritten = undefined
    this.#alarm.cancel()
  }

  #isCheckDue(): boolean {
    if (this.#intervalMs === 0) return true
    const nowMs = this.#host.clock.nowMs()
    const isDue = nowMs >= this.#nextCheckMs
    if (isDue) this.#nextCheckMs = nowMs + this.#intervalMs
    else this.#alarm.setFor(this.#nextCheckMs)
    return isDue
  }

  #evictShare(entryCount: number, isOver: () => boolean, order?: EvictionOrder): void {
    if (!isOver()) return
    const { entries } = this.#host
    const mostLeft = entries.size - Math.floor(entryCount * this.#share)
    this.evictWhile(() => isOver() || entries.size > mostLeft, order)
  }

  #madeOrders(): EvictionOrder[] {
    if (this.#orders) return this.#orders
    this.#orders = Array.from({ length: this.#partitionCount }, () => new EvictionOrder(this.#host.ranking))
    for (const entry of this.#host.entries.values()) this.note(entry)
    return this.#orders
  }

  #fullestOrder(): EvictionOrder {
    return this.#madeOrders().reduce((fullest, order) => (order.size > fullest.size ? order : fullest))
  }

  #orderOf({ id }: Entry, orders: EvictionOrder[]): EvictionOrder {
    if (orders.length === 1) return orders[0]
    let hash = HASH_SEED
    for (let i = 0; i < id.length; i++) hash = mixHash(hash, id.charCodeAt(i))
    return orders[(hash >>> 0) % orders.length]
  }
}
