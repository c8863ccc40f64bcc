import type { Destination } from '../../../outbox/destination.ts'
import { hasCode, messageOf } from '../../../support/errors.ts'
import { Mutex } from '../../../support/mutex.ts'
import type { StoreBackend, StoreWriter } from './backend.ts'

/** Lends out a store for as long as some connection needs it. */
export interface StoreLender {
  borrow(): Promise<StoreWriter>
  giveBack(): Promise<void>
}

/** A map store behind the outbox. */
export function createStoreDestination(lender: StoreLender): Destination {
  return {
    guarantee: 'at-least-once',
    ignoresPreviousRows: true,
    async connect() {
      const store = await lender.borrow().catch((error: unknown) => {
        // A store that cannot start may only be waiting for its database.
        throw hasCode(error, 'CONFIG') ? new Error(messageOf(error), { cause: error }) : error
      })
      let isClosed = false
      return {
        mark: undefined,
        async write({ changes, table }) {
          if (isClosed) throw new Error('the connection was closed')
          if (changes.length > 0) await store.write(changes, table)
        },
        async close() {
          if (isClosed) return
          isClosed = true
          await lender.giveBack()
        },
      }
    },
  }
}

/** Opens a store for its first borrower and closes it after the last, so the shards of a sink share one. */
export function sharedStore(open: () => Promise<StoreBackend>): StoreLender {
  const turns = new Mutex()
  let store: StoreBackend | undefined
  let borrowers = 0
  return {
    borrow: () =>
      turns.run(async () => {
        store ??= await open()
        borrowers++
        return store
      }),
    giveBack: () =>
      turns.run(async () => {
        if (--borrowers > 0) return
        const last = store
        store = undefined
        await last?.close()
      }),
  }
}
