// A shard that is a replica keeps a bookmark: how far into its changelog its last commit lies. That is known only once
// the commit is sealed, so the bookmark is no record of the cache. It ends each write to the journal, in the form of
// a record, and goes to LevelDB beside the note of each checkpoint.

import { ByteWriter } from '../support/bytes.ts'
import type { Commit } from './commit.ts'
import { writeRecord } from './committed-records.ts'
import { keyIn, Space } from './spaces.ts'

export const BOOKMARK_KEY = keyIn(Space.checkpoint, Buffer.of(1))

export function withBookmark(parts: readonly Commit[], bookmark: Buffer): Commit[] {
  const last = parts[parts.length - 1]
  const records = new ByteWriter(last.records.length + bookmark.length + 64)
  records.buffer(last.records)
  writeRecord(records, BOOKMARK_KEY, bookmark)
  return [...parts.slice(0, -1), { ...last, records: records.written() }]
}
