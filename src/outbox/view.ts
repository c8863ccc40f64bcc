import type { TableShape } from '../changelog/columns.ts'
import { readNetChanges, writeNetChange } from '../changelog/net-changes.ts'
import { ByteWriter } from '../support/bytes.ts'
import type { StateCommit } from './destination.ts'
import type { FrozenTable, OutboxEntry, OutboxHost } from './host.ts'

export interface RowPair {
  readonly previous: Buffer | undefined
  readonly row: Buffer | undefined
}

export interface ViewedCommit extends StateCommit {
  /** For the rows that bring a destination level: when that began. They are spooled, and so viewed only once. */
  readonly levelledAtMs?: number | undefined
}

/**
 * What a destination gets in place of a change, if anything. It comes before merging, and a row of a fill comes as an
 * insert. It must give the same answer each time, since a window is made again after a restart.
 */
export type ChangeView = (
  change: RowPair & { readonly key: Buffer },
  commit: ViewedCommit,
  table: TableShape,
) => RowPair | undefined

/** The host as one destination sees it. */
export function viewedHost(host: OutboxHost, view: ChangeView, isLevelling: () => boolean): OutboxHost {
  function viewEntry(entry: OutboxEntry): OutboxEntry {
    const commit = { stateId: host.stateId, sequence: entry.sequence, timeMs: entry.timeMs }
    const out = new ByteWriter(entry.changes.length + 1)
    for (const change of readNetChanges(entry.changes)) {
      const seen = view(change, commit, host.table() as TableShape)
      if (seen) writeNetChange(out, change.key, seen.previous, seen.row, change.ttlMs)
    }
    return { sequence: entry.sequence, timeMs: entry.timeMs, changes: out.written() }
  }

  function viewTable(frozen: FrozenTable): FrozenTable {
    const levelledAtMs = isLevelling() ? Math.max(host.clock.nowMs(), frozen.timeMs) : undefined
    const commit = { stateId: host.stateId, sequence: frozen.sequence, timeMs: frozen.timeMs, levelledAtMs }
    return {
      sequence: frozen.sequence,
      timeMs: frozen.timeMs,
      async *pages() {
        for await (const page of frozen.pages()) {
          yield page.flatMap(({ key, row }) => {
            const seen = view({ key, previous: undefined, row }, commit, host.table() as TableShape)?.row
            return seen ? [{ key, row: seen }] : []
          })
        }
      },
    }
  }

  return {
    ...host,
    read: async (sequence, maxBytes, into) => (await host.read(sequence, maxBytes, into)).map(viewEntry),
    freeze: (work) => host.freeze((frozen) => work(viewTable(frozen))),
  }
}
