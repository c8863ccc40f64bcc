import type { TableShape } from '../../src/changelog/columns.ts'
import { keyJson } from '../../src/changelog/key.ts'
import type { NetChange } from '../../src/changelog/net-changes.ts'
import { parseRowObject, type RowObject } from '../../src/changelog/values.ts'
import type { Destination } from '../../src/outbox/destination.ts'

export interface DeliveredChange {
  readonly key: RowObject
  /** Undefined for an insert. */
  readonly previous: RowObject | undefined
  /** Undefined for a delete. */
  readonly row: RowObject | undefined
}

/** A batch as plain objects. One that comes again has the same `conversation` and `sequence`. */
export interface Delivery {
  /** The sink's name, after the prefix. */
  readonly table: string
  readonly conversation: string
  readonly sequence: number
  readonly changes: readonly DeliveredChange[]
}

/** A batch for which it throws comes again. The signal aborts when the sink no longer waits for it. */
export type DeliveryHandler = (delivery: Delivery, signal: AbortSignal) => unknown

export function createFunctionDestination(handler: DeliveryHandler): Destination {
  return {
    guarantee: 'at-least-once',
    async connect({ prefix, sink }) {
      const closing = new AbortController()
      return {
        mark: undefined,
        async write({ changes, table, conversation, sequence }) {
          closing.signal.throwIfAborted()
          if (changes.length === 0) return
          const delivered = changes.map((change) => asObjects(change, table))
          await handler({ table: prefix + sink, conversation, sequence, changes: delivered }, closing.signal)
        },
        close: async () => closing.abort(),
      }
    },
  }
}

function asObjects({ key, previous, row }: NetChange, table: TableShape): DeliveredChange {
  return {
    key: parseRowObject(Buffer.from(keyJson(table, key))),
    previous: previous && parseRowObject(previous),
    row: row && parseRowObject(row),
  }
}
