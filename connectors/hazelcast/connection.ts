import type { Batch, Connection, Writer } from '../../src/outbox/destination.ts'
import { type Alarm, listenForAlarms } from './alarms.ts'
import { byPartition, requestsOf } from './batch.ts'
import type { Cluster, SharedLink } from './cluster.ts'
import { LaneLease } from './lane-lease.ts'
import type { RawMap } from './link.ts'
import { notesMapName } from './names.ts'
import { Sender } from './sender.ts'
import { isAnyTripped, setTripwires, tripwireRequest, watchTripwires } from './tripwires.ts'
import { Witnesses } from './witnesses.ts'

const CAUSES: Readonly<Record<Alarm | 'late-write', string>> = {
  'member-left': 'A Hazelcast member has left, so the map is checked',
  disconnected: 'The connection to Hazelcast was lost',
  emptied: 'The Hazelcast map was cleared or destroyed',
  merged: 'The halves of a split Hazelcast cluster were merged, which can bring old rows back',
  'late-write': "An earlier writer's request has come late",
}

/** What one connection of a lane has seen and the next must know, since the cluster keeps no trace of it. */
export interface LaneMemory {
  /** `lost` is news for the partition-lost listeners; `doubt` only calls for levelling. */
  damage?: 'lost' | 'doubt' | undefined
  /** The id of a writer that may have requests on their way. */
  writing?: string | undefined
}

export interface FeedTarget {
  readonly cluster: Cluster
  readonly map: string
  readonly evicts: boolean
  readonly memory: LaneMemory
}

interface LaneParts {
  readonly notes: RawMap
  readonly lease: LaneLease
  readonly witnesses: Witnesses
}

/**
 * One lane's writer. All checks of the map are made as it connects; whatever may have harmed the map later only breaks
 * the connection, so that the outbox makes a new one.
 */
export class FeedConnection implements Connection {
  mark: string | undefined
  isOutOfStep = false
  readonly #target: FeedTarget
  readonly #shared: SharedLink
  readonly #broken = new AbortController()
  readonly #closed = new AbortController()
  readonly #stops: (() => void)[] = []
  #parts: LaneParts | undefined

  constructor(target: FeedTarget, shared: SharedLink) {
    this.#target = target
    this.#shared = shared
  }

  get broken(): AbortSignal {
    return this.#broken.signal
  }

  async open(writer: Writer): Promise<void> {
    const { link } = this.#shared
    const { map: name, evicts, memory } = this.#target
    const lane = `${writer.shard}/${writer.lane}`
    const [map, notes] = await Promise.all([link.map(name), link.map(notesMapName(name))])
    this.#keep(await listenForAlarms(link, map, (alarm) => this.#onAlarm(alarm)))
    const hasPredecessor = Boolean(writer.expectsMark || memory.writing)
    const lease = await LaneLease.take(notes, lane, hasPredecessor, this.#closed.signal)
    const witnesses = new Witnesses(notes, lane, link.partitionCount, !evicts)
    const { found } = lease
    const { damage } = memory
    const lost = await witnesses.findLost(map)
    const isNew = !found && !writer.expectsMark && !damage && lost.length === link.partitionCount
    const hasLeft = (member: string): boolean => !link.memberIds.includes(member)
    const isInDoubt = found && (found.unbackedOn.some(hasLeft) || (await isAnyTripped(notes, found.doubted)))
    this.isOutOfStep = !isNew && Boolean(lost.length > 0 || damage || isInDoubt)

    const replaced = [found?.isWriting ? found.writer : undefined, memory.writing].filter((id) => id !== undefined)
    // The mark goes before the signs of the loss do, so that a crash in between forgets nothing.
    if (this.isOutOfStep) await lease.rest({ mark: undefined, unbackedOn: [] })
    const doubted = await setTripwires(notes, [...new Set([...lease.record.doubted, ...replaced])])
    this.#keep(await watchTripwires(notes, doubted, () => this.#break('late-write', 'doubt')))
    if (await isAnyTripped(notes, doubted)) this.#break('late-write', 'doubt')
    await witnesses.plant(lost)
    await lease.rest({ doubted })
    this.mark = lease.record.mark
    this.#parts = { notes, lease, witnesses }
    memory.writing = undefined
    if (!this.broken.aborted) memory.damage = undefined
    if (damage === 'lost') this.#report([], lane, writer)
    else if (!isNew && lost.length > 0) this.#report(lost, lane, writer)
  }

  async write(batch: Batch): Promise<void> {
    const { link } = this.#shared
    const { map, memory } = this.#target
    const { signal } = this.#closed
    signal.throwIfAborted()
    this.broken.throwIfAborted()
    const { notes, lease, witnesses } = this.#parts as LaneParts
    const { partitionCount } = link
    const changes = byPartition(batch, partitionCount)
    const tripwire = () => tripwireRequest(notes, lease.record.writer, partitionCount)
    const sender = new Sender({ link, lease, tripwire, signal })
    memory.writing = lease.record.writer
    await lease.renew()
    await witnesses.beforeWriting(changes)
    await sender.send(requestsOf(map, changes))
    await witnesses.afterWriting(changes)
    const unbackedOn = [...new Set([...lease.record.unbackedOn, ...(sender.hasUnbackedWrites ? link.memberIds : [])])]
    await lease.rest({ mark: batch.mark, unbackedOn })
    if (!signal.aborted) memory.writing = undefined
  }

  async close(): Promise<void> {
    this.#closed.abort(new Error('The connection to Hazelcast is closed'))
    for (const stop of this.#stops.splice(0)) stop()
    await this.#shared.release()
  }

  #keep(stop: () => void): void {
    if (this.#closed.signal.aborted) stop()
    else this.#stops.push(stop)
  }

  #onAlarm(alarm: Alarm): void {
    // A write that was backed up later, or never, may have gone with the member while the witnesses stayed.
    const hasUnbackedWrites = Boolean(this.#parts?.lease.record.unbackedOn.length)
    const isInDoubt = alarm === 'merged' || (alarm === 'member-left' && hasUnbackedWrites)
    this.#break(alarm, alarm === 'emptied' ? 'lost' : isInDoubt ? 'doubt' : undefined)
  }

  #break(cause: keyof typeof CAUSES, damage: LaneMemory['damage']): void {
    const { memory } = this.#target
    if (this.#closed.signal.aborted) return
    if (memory.damage !== 'lost') memory.damage = damage ?? memory.damage
    this.#broken.abort(new Error(CAUSES[cause]))
  }

  #report(lost: readonly number[], lane: string, { log }: Writer): void {
    const { cluster, map } = this.#target
    const isPartial = lost.length > 0 && lost.length < this.#shared.link.partitionCount
    log.warn(
      { map, partitions: isPartial ? lost.length : 'all' },
      'The Hazelcast map has lost data, and is filled again',
    )
    for (const partition of isPartial ? lost : [undefined]) cluster.reportLoss({ map, partition }, lane)
  }
}
