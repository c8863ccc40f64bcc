import { isDeepStrictEqual } from 'node:util'
import type { TableShape } from '../changelog/columns.ts'
import { readNetChanges, writeNetChange } from '../changelog/net-changes.ts'
import { ByteWriter } from '../support/bytes.ts'
import type { Backlog } from './backlog.ts'
import type { ChangePage } from './change-merger.ts'
import { Comparison, type Mismatch, spoolTable } from './comparison.ts'
import type { ForwardingContext } from './context.ts'
import type { FrozenTable } from './host.ts'
import { concat, mergeByKey } from './merge-by-key.ts'
import { pageOf, Scratch, type SpoolFile } from './spool.ts'

/**
 * Replaces the backlog with spools that bring the destination to the table at one commit, after which it follows the
 * journal again. The sink waits only while the table is copied to local disk.
 */
export async function spoolFill(context: ForwardingContext, backlog: Backlog, table: TableShape, signal: AbortSignal) {
  const { host, plan, ledger, log, counters } = context
  const { progress } = ledger
  const scratch = new Scratch(ledger.dir, plan.memoryBytes, signal)
  let unpin = (): void => {}
  const freeze = <T>(work: (frozen: FrozenTable) => Promise<T>) =>
    host.freeze(async (frozen) => {
      const { sequence, timeMs } = frozen
      unpin = backlog.pin(sequence)
      return { stamp: { sequence, timeMs }, result: await work(frozen) }
    })

  async function differences(comparison: Comparison) {
    const { stamp } = await freeze((frozen) => comparison.takeTable(frozen))
    return { stamp, files: await spoolDeletesFirst(comparison.mismatches(), scratch) }
  }

  /** The rows that a destination holds are not known, but the deletes that it has yet to be given are. */
  async function wholeTable() {
    const { stamp, result: rows } = await freeze((frozen) => spoolTable(frozen, scratch))
    const { hasSent, inherited } = progress
    const earlier = inherited && isDeepStrictEqual(inherited.key, table.key) ? [scratch.read(inherited)] : []
    if (hasSent) {
      // Through a view, a row may stand for a delete, or for an entry that the table no longer has.
      const stored = backlog.stored(stamp.sequence, scratch)
      earlier.push(plan.view ? stored : deletesOf(stored))
    }
    if (earlier.length === 0) return { stamp, files: [rows] }
    const pages = concat(...earlier, scratch.read(rows))
    return { stamp, files: await spoolDeletesFirst(asMismatches(pages, scratch), scratch) }
  }

  try {
    const canLevel = progress.fill === 'level' && plan.destination.rows
    const comparison = canLevel ? new Comparison(plan.destination, table, scratch, host.share) : undefined
    await comparison?.listDestination(progress.prefix)
    await backlog.turns.run(async () => {
      const { stamp, files } = await (comparison ? differences(comparison) : wholeTable())
      const terms = { ...plan.terms, prefix: progress.prefix }
      for (const file of files) scratch.keep(file)
      progress.spools = files.map((file) => ({ ...file, ...stamp, kind: 'fill', terms, framesDone: 0 }))
      progress.cursor = stamp.sequence
      progress.window = undefined
      progress.fill = undefined
      progress.isRebuild = false
      progress.inherited = undefined
      // A batch that was in doubt is never sent again, so its sequence must not be either.
      if (progress.hasSent) for (const lane of progress.lanes) lane.batch++
      await ledger.save()
      counters.fills++
      log.info({ sequence: stamp.sequence, deletesStaleRows: Boolean(comparison) }, 'Filling from the current table')
    })
  } finally {
    unpin()
    await scratch.close()
  }
}

export async function* deletesOf(pages: AsyncIterable<ChangePage>): AsyncIterable<ChangePage> {
  for await (const { changes } of pages) {
    const out = new ByteWriter()
    for (const { isDelete, key, previous } of readNetChanges(changes))
      if (isDelete) writeNetChange(out, key, previous, undefined)
    yield pageOf(out.written())
  }
}

async function* asMismatches(pages: AsyncIterable<ChangePage>, scratch: Scratch): AsyncIterable<Mismatch[]> {
  for await (const changes of mergeByKey(pages, scratch)) {
    yield changes.map(({ key, previous, row }) => ({ key, held: previous, row }))
  }
}

/** A destination may take two keys for one, as a column that ignores case does. The row to keep must come last. */
async function spoolDeletesFirst(steps: AsyncIterable<Mismatch[]>, scratch: Scratch): Promise<SpoolFile[]> {
  const [deletes, rows] = [await scratch.create(), await scratch.create()]
  for await (const mismatches of steps) {
    for (const { key, held, row } of mismatches) {
      const writer = row ? rows : deletes
      writeNetChange(writer.out, key, held, row)
      if (writer.isFull) await writer.endFrame()
    }
  }
  const files = [await deletes.finish(), await rows.finish()]
  return files[0].bytes > 0 ? files : [files[1]]
}
