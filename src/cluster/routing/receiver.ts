import { describePosition, type Message } from '../../changelog/message.ts'
import type { Catalog } from '../../materializer/catalog.ts'
import type { Counters } from '../../materializer/counters.ts'
import type { Materializer } from '../../materializer/materializer.ts'
import { provenanceAt } from '../../materializer/provenance.ts'
import type { Normalizer } from '../../normalize/normalizer.ts'
import { type Note, RecordReader } from './record.ts'
import { RollCall } from './roll-call.ts'
import type { Router } from './router.ts'

export interface Stages {
  readonly catalog: Catalog
  readonly normalizer: Normalizer
  readonly materializer: Materializer
  readonly counters: Counters
}

/** Applies the records that other shards have routed to this one. */
export class Receiver {
  readonly rollCall: RollCall
  readonly #router: Router
  readonly #stages: Stages
  /** This shard's ids, by those of the record in hand. */
  readonly #ids = { partitionIds: [] as number[], tableIds: [] as number[] }

  constructor(router: Router, stages: Stages) {
    this.#router = router
    this.#stages = stages
    this.rollCall = new RollCall(router)
  }

  /** Gives the number of its entries. They are queued, so the materializer must be flushed. */
  apply({ bytes, valueStart, valueEnd, origin, offset }: Message, nowMs: number): number {
    const { materializer, normalizer, counters } = this.#stages
    const { floors } = normalizer
    const reader = new RecordReader(bytes.subarray(valueStart, valueEnd), describePosition(origin, offset))
    let entryCount = 0
    for (let item = reader.next; item; item = reader.next) {
      if (item === 'note') {
        this.#hear(reader.readNote())
        continue
      }
      const entry = materializer.spareEntry()
      reader.readEntry(entry, this.#ids)
      entryCount++
      const { tableId, parts, identityEnd } = entry
      floors.occupy(tableId)
      // The sender may not have heard of a truncate yet.
      if (floors.hasAny(tableId) && floors.isUnder(tableId, provenanceAt(parts.view, identityEnd)))
        counters.staleChanges++
      else materializer.acceptRouted(entry, nowMs)
    }
    return entryCount
  }

  #hear(note: Note): void {
    const { catalog, normalizer } = this.#stages
    switch (note.kind) {
      case 'partition':
        this.#ids.partitionIds[note.id] = catalog.partitionId(note)
        break
      case 'table':
        this.#ids.tableIds[note.id] = catalog.tableId(note.name)
        break
      case 'proposal':
        this.#router.settle(note.settlement)
        break
      case 'settlement':
        catalog.settle(note.settlement)
        break
      case 'types':
        catalog.learnTypes(new Map(note.types), note.sourceTimeMs)
        break
      case 'truncate':
        normalizer.floors.raise(catalog.tableId(note.table), note)
        break
      case 'departure':
      case 'arrival':
        normalizer.moves.hear(note)
        break
      case 'are you caught up':
        this.rollCall.hearQuestion(note.shard, note.askedAtMs)
        break
      case 'caught up':
        this.rollCall.hearAnswer(note.shard, note.askedAtMs)
    }
  }
}
