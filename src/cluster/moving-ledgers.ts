import { readdir } from 'node:fs/promises'
import type { LedgerStore, Progress } from '../outbox/ledger.ts'
import type { Shard } from '../state/shard.ts'
import { makeFolder } from '../support/files.ts'
import type { Summary } from './changelog/format.ts'
import type { ChangelogWriter } from './changelog/writer.ts'
import { dropLeftRows, spoolLeftRows } from './rebuild/stored-left-rows.ts'

/** Keeps destinations' progress in the changelog. `dir` holds one's spools, which stay on the disk that made them. */
export function ledgersInChangelog(
  shard: Shard,
  writer: ChangelogWriter,
): (destination: string, dir: string) => LedgerStore {
  let isDropping = false
  const dropIfSpent = (): void => {
    const { left, ledgers } = writer.summary
    if (!left || isDropping || Object.values(ledgers).some(({ fill, spools }) => fill || spools.length > 0)) return
    isDropping = true
    // A failure ends this owner, and the next one does the rest.
    dropLeftRows(shard)
      .then(() => writer.note({}, { left: undefined }))
      .catch(() => undefined)
  }
  return (destination, dir) => ({
    read: () => progressOnDisk(shard, writer.summary, destination, dir),
    write: (progress) => writer.note({ [destination]: progress }).then(dropIfSpent),
  })
}

/** A destination's progress, as far as it can go on with the spools in `dir`. */
export async function progressOnDisk(
  shard: Shard,
  { ledgers, floor, left }: Summary,
  destination: string,
  dir: string,
): Promise<Progress | undefined> {
  if (!Object.hasOwn(ledgers, destination)) return undefined
  const stored = structuredClone(ledgers[destination])
  await makeFolder(dir)
  const present = await readdir(dir)
  const progress = stored.spools.every(({ id }) => present.includes(id)) ? stored : withoutSpools(stored, floor)
  const inherits = left && progress.fill && left.destinations.includes(destination)
  return { ...progress, inherited: inherits ? { ...(await spoolLeftRows(shard, dir)), key: left.key } : undefined }
}

/** A fill that another instance had begun is begun again, with the backlog that it was to replace. */
function withoutSpools(progress: Progress, floor: number): Progress {
  const fill = progress.hasSent || progress.spools.length > 1 ? 'level' : 'add'
  return { ...progress, fill, spools: [], window: undefined, cursor: Math.min(progress.cursor, floor) }
}

/** The commits that a fill replaces are needed until it is through, in case the shard moves before. */
export function isFilling({ summary }: ChangelogWriter): boolean {
  return Object.values(summary.ledgers).some(({ spools }) => spools.length > 0)
}
