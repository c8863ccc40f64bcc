// Where compaction has been, the changelog no longer shows commits, only what they left. A replica then takes records
// in as they come, under numbers of its own, and sets the entries aside. Only at the changelog's end is it the state of
// some commit again. It takes that commit's number, and gets a new journal that holds the undelivered entries.
//
// A marker in the shard's folder lasts as long, so that a crash in between starts the restore anew.

import { readdir, rm } from 'node:fs/promises'
import { join } from 'node:path'
import { commitIn, commitParts } from '../../state/commit.ts'
import { Journal } from '../../state/journal.ts'
import { Level } from '../../state/level.ts'
import { PIECE_BYTES } from '../../state/pieces.ts'
import type { Shard, ShardOptions } from '../../state/shard.ts'
import { renumber } from '../../state/store.ts'
import { readFileIfPresent, replaceFile, syncFolder } from '../../support/files.ts'
import { commitsOf } from './collector.ts'
import type { Entry } from './entries.ts'
import { type Bookmark, encodeBookmark } from './format.ts'

const MARKER = 'restoring'
const ENTRIES = 'entries'
/** All else in the folder follows the old journal. */
const KEPT = ['shard.json', 'level', MARKER, ENTRIES]
const NOTHING = Buffer.alloc(0)
const MOST_FRAMES_A_WRITE = 4096

export async function isHalfRestored(dir: string): Promise<boolean> {
  return (await readFileIfPresent(join(dir, MARKER))) !== undefined
}

export class BulkRestore {
  readonly #shard: Shard
  readonly #options: ShardOptions
  /** Each frame is an entry as a commit, whose records are its own sequence. */
  readonly #entries: Journal
  /** The entries up to this commit may be missing. */
  readonly #missingUpTo: number

  private constructor(shard: Shard, options: ShardOptions, entries: Journal, missingUpTo: number) {
    this.#shard = shard
    this.#options = options
    this.#entries = entries
    this.#missingUpTo = missingUpTo
  }

  /** `floor` is that of the shard's last commit. */
  static async begin(shard: Shard, options: ShardOptions, floor: number): Promise<BulkRestore> {
    await replaceFile(join(options.dir, MARKER), '')
    const entries = await Journal.open(join(options.dir, ENTRIES), { syncsAppends: false })
    const restore = new BulkRestore(shard, options, entries, Math.max(floor, shard.log.firstSequence - 1))
    try {
      for (let done = restore.#missingUpTo; done < shard.sealedSequence; ) {
        const commits = await shard.read(done, PIECE_BYTES)
        await restore.#setAside(commits.filter(({ changes }) => changes.length > 0))
        done += commits.length
      }
      shard.release(Number.POSITIVE_INFINITY)
      return restore
    } catch (error) {
      await restore.close()
      throw error
    }
  }

  async add(records: Buffer[], entries: Entry[]): Promise<void> {
    const first = this.#shard.sealedSequence + 1
    const commits = commitsOf(first, first + Math.max(0, records.length - 1), 0, records, [])
    await Promise.all([this.#shard.adopt(commits, NOTHING), this.#setAside(entries)])
  }

  async #setAside(entries: readonly Entry[]): Promise<void> {
    const frames = entries.map((entry) => commitParts({ ...entry, records: Buffer.from(String(entry.sequence)) }))
    for (let at = 0; at < frames.length; at += MOST_FRAMES_A_WRITE)
      await this.#entries.append(...frames.slice(at, at + MOST_FRAMES_A_WRITE))
  }

  /** Closes the shard, and leaves its folder as that of the bookmark's commit. */
  async finish(bookmark: Bookmark): Promise<void> {
    const { dir, budget } = this.#options
    const { sequence, timeMs, floor } = bookmark.summary
    await this.#shard.checkpoint()
    await this.#shard.close()
    for (const name of await readdir(dir)) if (!KEPT.includes(name)) await rm(join(dir, name), { recursive: true })
    const journal = await Journal.startAfter(join(dir, 'journal'), Math.max(floor, this.#missingUpTo))
    await this.#fill(journal, sequence, timeMs).finally(() => journal.close())
    const level = await Level.open(join(dir, 'level'), budget.level)
    await renumber(level, sequence, timeMs, encodeBookmark(bookmark)).finally(() => level.close())
    await this.close()
    await rm(join(dir, ENTRIES), { recursive: true })
    await rm(join(dir, MARKER))
    await syncFolder(dir)
  }

  async #fill(journal: Journal, last: number, lastTimeMs: number): Promise<void> {
    let frames: Buffer[][] = []
    let bytes = 0
    const flush = async (): Promise<void> => {
      if (frames.length > 0) await journal.append(...frames)
      frames = []
      bytes = 0
    }
    /** Commits that have no entry changed no row. */
    const addUpTo = async ({ sequence, timeMs, changes }: Entry): Promise<void> => {
      for (let next = journal.lastSequence + frames.length + 1; next <= sequence; next++) {
        frames.push(
          commitParts({ sequence: next, timeMs, records: NOTHING, changes: next === sequence ? changes : NOTHING }),
        )
        if (next === sequence) bytes += changes.length
        if (frames.length === MOST_FRAMES_A_WRITE || bytes > 4 * PIECE_BYTES) await flush()
      }
    }
    for await (const entry of this.#wholeEntries()) await addUpTo(entry)
    await addUpTo({ sequence: last, timeMs: lastTimeMs, changes: NOTHING })
    await flush()
  }

  /** One for each commit, with its pieces joined. */
  async *#wholeEntries(): AsyncGenerator<Entry> {
    let pieces: Entry[] = []
    const joined = (): Entry => ({ ...pieces[0], changes: Buffer.concat(pieces.map(({ changes }) => changes)) })
    for (let done = 0; done < this.#entries.lastSequence; ) {
      for (const { records, timeMs, changes } of (await this.#entries.read(done, PIECE_BYTES)).map(commitIn)) {
        const sequence = Number(records.toString())
        if (pieces.length > 0 && pieces[0].sequence !== sequence) {
          yield joined()
          pieces = []
        }
        pieces.push({ sequence, timeMs, changes })
        done++
      }
    }
    if (pieces.length > 0) yield joined()
  }

  close(): Promise<void> {
    return this.#entries.close()
  }
}
