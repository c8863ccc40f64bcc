import { setTimeout } from 'node:timers/promises'
import type { ForwardingRoot } from '../../../../connectors/destinations-config.ts'
import { STORE_DESTINATION, storeOf } from '../../../../connectors/destinations-of-maps.ts'
import type { MemoryBudget } from '../../../state/memory-budget.ts'
import { rebuildAdvice, UpsinkError } from '../../../support/errors.ts'
import type { MapConfig } from '../../config/schema.ts'
import type { StoreWriter } from '../store/backend.ts'
import { MapDisk } from './map-disk.ts'
import { MapOutbox, type MapPlace } from './map-outbox.ts'
import { storePlan, wanPlans } from './plans.ts'
import { Sweeper } from './sweeper.ts'

/** How long a closing map waits for its store. */
const CLOSING_GRACE_MS = 5000

export interface MapHome extends MapPlace {
  readonly budget: MemoryBudget
  /** The service's config, for the WAN targets and the outboxes' share of memory. */
  readonly root: ForwardingRoot
}

export function writesBehind(config: MapConfig, store: StoreWriter | undefined): boolean {
  return Boolean(store && storeOf(config)?.['write-delay-seconds'])
}

export function hasTargets(config: MapConfig): boolean {
  return Object.keys(config['wan-replication-ref']).length > 0
}

/** Resolves when the work ends, however it does, or else after the grace. */
export async function withinGrace(work: Promise<unknown>): Promise<void> {
  const over = new AbortController()
  await Promise.race([work, setTimeout(CLOSING_GRACE_MS, undefined, { signal: over.signal })]).catch(() => undefined)
  over.abort()
}

/** The shard advises a sink's rebuild, and a map has no source to be rebuilt from. */
export function asMapError(error: unknown, { name, dir }: MapPlace): unknown {
  if (!(error instanceof UpsinkError) || !error.message.includes(rebuildAdvice(name))) return error
  const advice = `Restore ${dir} from a copy, or delete it to start the map without what it kept.`
  return new UpsinkError(error.code, error.message.replace(rebuildAdvice(name), advice), { cause: error })
}

/** All that a standalone map has on disk, while it is open. */
export class Durability {
  readonly disk: MapDisk
  readonly outbox: MapOutbox
  readonly #sweeper: Sweeper

  private constructor(disk: MapDisk, outbox: MapOutbox, sweeper: Sweeper) {
    this.disk = disk
    this.outbox = outbox
    this.#sweeper = sweeper
  }

  static async open(config: MapConfig, store: StoreWriter | undefined, home: MapHome): Promise<Durability> {
    const { name, dir, budget, clock, root } = home
    // No destination may get a commit that a power cut could take back.
    const syncsCommits = config['hot-restart'].fsync || writesBehind(config, store) || hasTargets(config)
    const disk = await MapDisk.open({ sink: name, dir, budget, clock, syncsCommits })
    try {
      const plans = await wanPlans(root, config, name, disk)
      if (plans.length > 0) disk.update({ isReplicated: true })
      const storeConfig = storeOf(config)
      if (writesBehind(config, store) || disk.state.value.hasBehind) {
        if (!storeConfig || !store) throw strandedWrites(home)
        plans.unshift(storePlan(root, storeConfig, store))
      }
      // A new disk has no commit before its outbox opens, so that its targets need no fill.
      if (!config['hot-restart'].enabled && disk.shard.sealedSequence > 0) await forgetEntries(disk, config)
      const outbox = await MapOutbox.open(disk, plans, home)
      return new Durability(disk, outbox, new Sweeper(disk, outbox, clock, config['tombstone-ttl']))
    } catch (error) {
      await disk.shard.close().catch(() => undefined)
      throw error
    }
  }

  /** Gives a store that is up what it lacks. Anything left goes out after the next start. */
  async close(): Promise<void> {
    const { disk, outbox } = this
    try {
      await this.#sweeper.close()
      if (outbox.store && disk.state.value.hasBehind) {
        const isUp = ['connecting', 'running'].includes(outbox.store.state)
        if (isUp) await withinGrace(outbox.delivered(STORE_DESTINATION))
        if (outbox.store.backlog.commits === 0 || isUp) await this.#sweeper.sweepBehind()
      }
    } finally {
      await outbox.destinations.close().finally(() => disk.shard.close())
    }
  }
}

/**
 * The marks go first: without them, the other sites send everything again. A map that sends keeps the versions, or what
 * comes back could replace a later write that is still on its way.
 */
async function forgetEntries(disk: MapDisk, config: MapConfig): Promise<void> {
  for (const document of [disk.marks, disk.authors]) {
    document.value = {}
    document.changed()
  }
  for await (const page of disk.entries.pages()) {
    for (const { key, head } of page) disk.bury(key, 'dropped', hasTargets(config) ? head.version : undefined)
  }
}

function strandedWrites({ name, dir }: MapPlace): UpsinkError {
  const wayOn = `Run it once more with that store and close it, or delete ${dir} to give those writes up.`
  return new UpsinkError(
    'CONFIG',
    `The map ${name} has writes that its map-store may lack, and no such store now. ${wayOn}`,
  )
}
