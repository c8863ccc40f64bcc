import { join } from 'node:path'
import type { Logger } from 'pino'
import { STORE_DESTINATION } from '../../../../connectors/destinations-of-maps.ts'
import type { OutboxHost, TableRow } from '../../../outbox/host.ts'
import { type DestinationStatus, Outbox } from '../../../outbox/outbox.ts'
import type { DestinationPlan } from '../../../outbox/plan.ts'
import { until } from '../../../outbox/waiting.ts'
import { DEFAULT_FLOOD_COUNT, DeadLetters } from '../../../pipeline/dead-letters.ts'
import type { Clock } from '../../../support/clock.ts'
import { UpsinkError } from '../../../support/errors.ts'
import { ANY_KEY } from '../../keys.ts'
import { type Envelope, wrap } from '../envelope.ts'
import type { Version } from '../wan/version.ts'
import type { MapDisk } from './map-disk.ts'
import type { ChangeHead } from './records.ts'

export interface MapPlace {
  readonly name: string
  /** The map's own folder. */
  readonly dir: string
  readonly log: Logger
  readonly clock: Clock
}

/** The outbox of a standalone map, with its store and its WAN targets as destinations. */
export class MapOutbox {
  readonly deadLetters: DeadLetters
  readonly #disk: MapDisk
  readonly #closing = new AbortController()
  #outbox!: Outbox
  #holds = 0

  private constructor(disk: MapDisk, log: Logger) {
    this.#disk = disk
    this.deadLetters = new DeadLetters(disk.shard, disk.state.value.counters, DEFAULT_FLOOD_COUNT, log)
  }

  static async open(disk: MapDisk, plans: readonly DestinationPlan[], place: MapPlace): Promise<MapOutbox> {
    const opened = new MapOutbox(disk, place.log)
    opened.#outbox = await Outbox.open(opened.#host(place), plans)
    opened.#outbox.stopped$.subscribe(({ code, message }) => place.log.error({ code }, message))
    return opened
  }

  get destinations(): Outbox {
    return this.#outbox
  }

  get store(): DestinationStatus | undefined {
    return this.#outbox.status()[STORE_DESTINATION]
  }

  /** Resolves once one destination, or all, has every write so far. */
  async delivered(name?: string): Promise<void> {
    await this.#outbox.delivered(this.#disk.shard.log.durable$.value, name)
  }

  /** Resolves once every other site is connected and has every write so far, however long one is away or stopped. */
  whenTargetsInTouch(signal: AbortSignal): Promise<void> {
    const sequence = this.#disk.shard.sealedSequence
    const areInTouch = (): boolean =>
      Object.entries(this.#outbox.status()).every(
        ([name, { state, delivered }]) => name === STORE_DESTINATION || (state === 'running' && delivered >= sequence),
      )
    return until(this.#outbox.changed$, areInTouch, signal)
  }

  get isFull(): boolean {
    return this.#holds > 0
  }

  /**
   * Waits while a backlog is past its quota, and rejects if its destination has stopped. What comes from another site
   * waits only for the store, or two sites could wait for each other.
   */
  whenRoom(source: 'own' | 'another site'): Promise<void> {
    const hasRoom = (): boolean => {
      const full = Object.entries(this.#outbox.status()).filter(
        ([name, { backlog }]) => backlog.isHoldingSource && (source === 'own' || name === STORE_DESTINATION),
      )
      const stuck = full.find(([, { state }]) => state === 'stopped')
      if (stuck) throw new UpsinkError('DESTINATION', `A backlog is past its quota. ${stuck[1].lastError?.message}`)
      return full.length === 0
    }
    return until(this.#outbox.changed$, hasRoom, this.#closing.signal)
  }

  /** Ends the waits for room. */
  refuse(reason: UpsinkError): void {
    this.#closing.abort(reason)
  }

  #host({ name, dir, log, clock }: MapPlace): OutboxHost {
    const disk = this.#disk
    const { shard } = disk
    return {
      ...shard.identity,
      kind: 'map',
      sink: name,
      shard: 0,
      dir: join(dir, 'outbox'),
      log,
      clock,
      table: () => ANY_KEY,
      durable$: shard.log.durable$,
      read: (sequence, maxBytes, into) => shard.read(sequence, maxBytes, into),
      bytesAfter: (sequence) => shard.log.bytesAfter(sequence),
      release: (sequence) => shard.release(sequence),
      // Writes go on meanwhile: only other sites are filled, and they know a write that comes twice by its version.
      freeze: async (work) => {
        const { sequence, timeMs, durable } = shard.seal()
        await durable
        return work({ sequence, timeMs, pages: () => this.#versionedRows() })
      },
      holdIntake: () => {
        this.#holds++
        return () => this.#holds--
      },
      caughtUp: async () => undefined,
      deadLetter: async ({ destination, key, value, cause }) => {
        const { flood } = this.deadLetters
        if (flood) throw new UpsinkError('DESTINATION', `${cause}; and ${flood}`)
        shard.access(() => this.deadLetters.addRefusedRow(destination, key, value, cause))
        disk.state.changed()
        await disk.commit()
      },
    }
  }

  /** A key that goes from one space to the other meanwhile may come twice, the later version last, or not at all. */
  async *#versionedRows(): AsyncIterable<TableRow[]> {
    const disk = this.#disk
    const rowOf = (key: Buffer, { head: version, value }: Envelope<Version>): TableRow => {
      const audience = version.site === disk.site ? 'all' : 'republishing'
      return { key, row: wrap({ isBehind: false, audience, version } satisfies ChangeHead, value) }
    }
    for await (const page of disk.entries.pages()) {
      yield page.map(({ key, head, value }) =>
        rowOf(key, { head: head.version ?? disk.firstVersion(head.facts.updatedMs), value }),
      )
    }
    for await (const page of disk.tombstones.pages()) {
      yield page.flatMap(({ key, head }) =>
        head.state === 'removed' ? rowOf(key, { head: head.version, value: undefined }) : [],
      )
    }
  }
}
