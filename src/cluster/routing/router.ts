// How a table is one of several.
//
// A message is decoded, made whole and checked on the shard that reads it. So it passes users' operators once, a bad one
// stops or is kept where its bytes and position are, and a source key's changes, which share a partition, meet its last
// row. What comes of it is entries for histories. Those of the shard's own keys are applied at once, and the others go to
// their owners. All of one partition's entries for one key take the same way, so their order holds, and no other order
// is promised on a lone instance either.
//
// The few facts that concern every shard go to all as notes, in line with the entries: the settled key and match, column
// types, truncates, and each half of a key change. A commit's records are written together, so whatever a shard sends
// after it has heard a note reaches the others after that note.

import type { Logger } from 'pino'
import type { Catalog, Rules, Settlement } from '../../materializer/catalog.ts'
import type { News, Peers } from '../../materializer/peers.ts'
import { HERE, type RowEntry } from '../../materializer/row-entry.ts'
import { type Placement, placementOf } from './placement.ts'
import { RecordPacker } from './record-packer.ts'
import type { RoutedRecord, Sharding } from './sharding.ts'

/** Decides the key and the match, where they depend on which message comes first. */
const SETTLING_SHARD = 0

/** Gathers what the open commit sends to the other shards. */
export class Router implements Peers {
  readonly sharding: Sharding
  readonly #catalog: Catalog
  readonly #log: Logger
  readonly #packers: RecordPacker[]
  #rules: Rules | undefined
  #placement: Placement | undefined
  #expectsNoHops: boolean

  constructor(sharding: Sharding, catalog: Catalog, log: Logger) {
    this.sharding = sharding
    this.#catalog = catalog
    this.#log = log
    this.#packers = Array.from({ length: sharding.shardCount }, () => new RecordPacker(catalog))
    this.#expectsNoHops = sharding.partitioning !== undefined
  }

  ownerOf(key: Buffer, view: DataView, start: number, end: number): number {
    const rules = this.#catalog.rules as Rules
    if (rules !== this.#rules) {
      this.#rules = rules
      this.#placement = placementOf(this.sharding, rules.key)
    }
    const owner = (this.#placement as Placement)(key, view, start, end)
    return owner === this.sharding.shard ? HERE : owner
  }

  send(entry: RowEntry): void {
    if (this.#expectsNoHops) {
      this.#expectsNoHops = false
      this.#log.warn(
        this.#catalog.partition(entry.partitionId),
        'a row is not on the partition that partitioned-by-key gives its key, so such rows are routed',
      )
    }
    this.#packers[entry.owner].addEntry(entry)
  }

  tell(shard: number, news: News): void {
    this.#packers[shard].addNote(JSON.stringify(news))
  }

  tellAll(news: News): void {
    const json = JSON.stringify(news)
    for (const [shard, packer] of this.#packers.entries()) {
      if (shard === this.sharding.shard) continue
      packer.addNote(json)
      // A truncate takes many commits, and a position can only lie between two records.
      if (news.kind === 'truncate') packer.closeRecord()
    }
  }

  /** Settles the rules on all shards; or else asks for that, and gives false. */
  settle(settlement: Settlement): boolean {
    if (this.sharding.shard !== SETTLING_SHARD && this.#catalog.hasDefaultedRules) {
      this.tell(SETTLING_SHARD, { kind: 'proposal', settlement })
      return false
    }
    if (!this.#catalog.isSettled) this.tellAll({ kind: 'settlement', settlement })
    this.#catalog.settle(settlement)
    return true
  }

  get unsentBytes(): number {
    return this.#packers.reduce((sum, { sizeBytes }) => sum + sizeBytes, 0)
  }

  /** For the commit that is being sealed. Each shard's records are in order. */
  take(): RoutedRecord[] {
    return this.#packers.flatMap((packer, shard) => packer.take().map((value) => ({ shard, value })))
  }
}
