import { readdir } from 'node:fs/promises'
import type { LedgerStore, Progress } from '../outbox/ledger.ts'
import { makeFolder } from '../support/files.ts'
import type { ChangelogWriter } from './changelog/writer.ts'

/** Keeps a destination's progress in the changelog. `dir` holds its spools, which stay on the disk that made them. */
export function ledgerInChangelog(writer: ChangelogWriter, destination: string, dir: string): LedgerStore {
  return {
    async read() {
      const { ledgers, floor } = writer.summary
      if (!Object.hasOwn(ledgers, destination)) return undefined
      const progress = structuredClone(ledgers[destination])
      await makeFolder(dir)
      const present = await readdir(dir)
      return progress.spools.every(({ id }) => present.includes(id)) ? progress : withoutSpools(progress, floor)
    },
    write: (progress) => writer.note({ [destination]: progress }),
  }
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
