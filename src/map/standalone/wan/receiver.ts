import { randomUUID } from 'node:crypto'
import type { Opening, SenderLane, Session, WanBatch, WanEntry } from '../../../../connectors/upsink/protocol.ts'
import type { Clock } from '../../../support/clock.ts'
import { Mutex } from '../../../support/mutex.ts'
import type { MergePolicy } from '../../config/merge-policy.ts'
import type { Expiry } from '../../map.ts'
import type { MapDisk } from '../disk/map-disk.ts'
import type { Recorder, Write } from '../disk/recorder.ts'
import type { Keeper } from '../keeper.ts'
import { noteAuthors, vetWrite } from './forgotten.ts'
import { type Held, merge } from './merge.ts'
import { authorOf, type Version } from './version.ts'

/** Past this, the lanes that wrote longest ago are forgotten, and their senders fill this map again. */
const MOST_LANES = 1024

/** `unknown`: this process has given the lane no session, so it has restarted since. */
export type Receipt = 'merged' | 'replaced' | 'unknown'

function nameOf({ sender, shard, lane }: SenderLane): string {
  return `${sender}/${shard}/${lane}`
}

/** Takes other sites' batches into a map, each in one commit with its mark. */
export class Receiver {
  /** Since the map opened: the entries that were taken, and those that were echoes or lost to the merge policy. */
  readonly counters = { merged: 0, ignored: 0 }
  readonly #keeper: Keeper
  readonly #clock: Clock
  readonly #sessions = new Map<string, Opening & { readonly session: string }>()
  readonly #run = randomUUID()
  readonly #turns = new Mutex()

  constructor(keeper: Keeper, clock: Clock) {
    this.#keeper = keeper
    this.#clock = clock
  }

  /** A map keeps versions from the first time that another site comes to it. */
  async #disk(): Promise<MapDisk> {
    const { disk } = await this.#keeper.onDisk()
    if (!disk.state.value.isReplicated) disk.update({ isReplicated: true })
    return disk
  }

  /**
   * It takes its turn after any batch that is under way, so the mark is final. Undefined for an attempt that its
   * writer has long given up, which must not end that writer's later session.
   */
  openSession(lane: Opening): Promise<Session | undefined> {
    return this.#turns.run(async () => {
      const { marks } = await this.#disk()
      const current = this.#sessions.get(nameOf(lane))
      if (current?.writer === lane.writer && current.attempt > lane.attempt) return undefined
      const session = `${this.#run}.${randomUUID()}`
      this.#sessions.delete(nameOf(lane))
      this.#sessions.set(nameOf(lane), { ...lane, session })
      if (this.#sessions.size > MOST_LANES) this.#sessions.delete(this.#sessions.keys().next().value as string)
      return { session, mark: marks.value[nameOf(lane)] }
    })
  }

  hasGiven(session: string): boolean {
    return session.startsWith(`${this.#run}.`)
  }

  receive({ policy, lane, entries }: WanBatch): Promise<Receipt> {
    return this.#turns.run(async () => {
      const session = lane && this.#sessions.get(nameOf(lane))?.session
      if (session !== lane?.session) return session ? 'replaced' : 'unknown'
      const disk = await this.#disk()
      const { marks } = disk
      const storeMark = (): void => {
        noteAuthors(disk, entries)
        if (!lane) return
        const others = Object.entries(marks.value).filter(([name]) => name !== nameOf(lane))
        marks.value = Object.fromEntries([...others, [nameOf(lane), lane.mark]].slice(-MOST_LANES))
        marks.changed()
      }
      const keys = entries.map(({ key }) => key)
      await this.#keeper.change(keys, () => this.#merge(disk, policy, entries, storeMark), 'another site')
      return 'merged'
    })
  }

  async #merge(disk: MapDisk, policy: MergePolicy, entries: readonly WanEntry[], storeMark: () => void): Promise<void> {
    const keeper = this.#keeper
    const recorder = keeper.recorder as Recorder
    // Only this policy asks whether an entry exists at all, and one in the map's store does.
    const values = policy === 'PutIfAbsent' ? await keeper.read(entries.map(({ key }) => key)) : []
    // A near cache may have an entry that memory has not, and must hear of its removal.
    const removals = entries.filter(({ value }) => !value).map(({ key }) => key)
    const previous = (await keeper.peek(removals)).values()
    const writes: Write[] = []
    const lessons: (() => void)[] = []
    for (const [index, { key, version, value }] of entries.entries()) {
      const held = recorder.held(key)
      if (value && !held) vetWrite(disk, key, version)
      const known: Held | undefined = held && values[index] ? { ...held, state: 'live' } : held
      const verdict = merge(policy, known, { version, isRemoval: !value })
      const ended = value ? undefined : previous.next().value
      if (verdict?.takesIncoming) writes.push({ key, value, previous: ended, verdict, expiry: this.#expiryOf(version) })
      else if (verdict) lessons.push(() => recorder.learn(key, verdict))
    }
    await keeper.write(writes, () => {
      for (const learn of lessons) learn()
      storeMark()
    })
    this.counters.merged += writes.length
    this.counters.ignored += entries.length - writes.length
  }

  /** An entry lives as long as it does at its site. One that came too late still replaces the older, and then expires. */
  #expiryOf({ timeMs, ttlMs, maxIdleMs }: Version): Expiry {
    const leftMs = ttlMs && Math.min(ttlMs, Math.max(1, timeMs + ttlMs - this.#clock.nowMs()))
    return { ttlMs: leftMs, maxIdleMs }
  }

  /** The values of the entries that a sender wrote last. */
  async *valuesFrom(sender: string): AsyncIterable<Buffer[]> {
    for await (const page of this.#keeper.durability?.disk.entries.pages() ?? []) {
      yield page
        .filter(({ head }) => head.version && authorOf(head.version) === sender)
        .map(({ value }) => value as Buffer)
    }
  }
}
