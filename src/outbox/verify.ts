import type { TableShape } from '../changelog/columns.ts'
import { keyJson } from '../changelog/key.ts'
import { readNetChanges } from '../changelog/net-changes.ts'
import type { Backlog } from './backlog.ts'
import { Comparison, isHeldAs, type Mismatch, plainRowOf } from './comparison.ts'
import type { ForwardingContext } from './context.ts'
import { Scratch } from './spool.ts'

/** A row that differs. The key and the rows are JSON text, so that no number is rounded. */
export interface Difference {
  /** `missing` is in the table only, and `extra` in the destination only. */
  readonly kind: 'missing' | 'extra' | 'different'
  readonly key: string
  /** The table's row. */
  readonly expected?: string
  /** The destination's row. */
  readonly found?: string
}

/** What a suspect costs beside its text. */
const SUSPECT_BYTES = 200

/**
 * Lists the destination and then takes the table. The destination had the commit `from` before it was listed, so a row
 * that any later commit replaced or wrote is on its way, and no difference. Without `from`, nothing is on its way.
 */
export async function* findDifferences(
  context: ForwardingContext,
  backlog: Backlog,
  table: TableShape,
  from: number | undefined,
  signal: AbortSignal,
): AsyncIterable<Difference> {
  const { host, plan, ledger } = context
  const scratch = new Scratch(ledger.dir, plan.memoryBytes, signal)
  const comparison = new Comparison(plan.destination, table, scratch, host.share)
  const suspects = new Map<string, Difference>()

  async function* unexplained(last: number): AsyncIterable<Difference> {
    if (suspects.size === 0) return
    for await (const { changes } of backlog.commits(from ?? last, last, plan.terms)) {
      signal.throwIfAborted()
      for (const { key, previous, row } of readNetChanges(changes)) {
        const id = comparison.joinKey(key, (row ?? previous) as Buffer).toString('latin1')
        const suspect = suspects.get(id)
        if (!suspect) continue
        const held = suspect.found === undefined ? undefined : Buffer.from(suspect.found)
        if ([previous, row].some((version) => isHeldAs(plan.destination, version, held, table))) suspects.delete(id)
      }
    }
    yield* suspects.values()
    suspects.clear()
  }

  try {
    await comparison.listDestination(ledger.progress.prefix)
    const last = await host.freeze((frozen) => comparison.takeTable(frozen).then(() => frozen.sequence))
    let bytes = 0
    for await (const mismatches of comparison.mismatches()) {
      for (const { key, held, row } of mismatches) {
        suspects.set(
          comparison.joinKey(key, (row ?? held) as Buffer).toString('latin1'),
          differenceOf({ key, held, row: plainRowOf(plan.destination, row) }, table),
        )
        bytes += SUSPECT_BYTES + (held?.length ?? 0) + (row?.length ?? 0)
      }
      if (bytes < plan.memoryBytes / 2) continue
      yield* unexplained(last)
      bytes = 0
    }
    yield* unexplained(last)
  } finally {
    await scratch.close()
  }
}

function differenceOf({ key, held, row }: Mismatch, table: TableShape): Difference {
  return {
    kind: !held ? 'missing' : row ? 'different' : 'extra',
    key: keyJson(table, key),
    ...(row && { expected: row.toString() }),
    ...(held && { found: held.toString() }),
  }
}
