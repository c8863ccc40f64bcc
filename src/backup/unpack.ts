import { join } from 'node:path'
import { RecordCursor } from '../state/committed-records.ts'
import { Level, type LevelMemory } from '../state/level.ts'
import { keyIn, Space } from '../state/spaces.ts'
import type { Checkpoint } from '../state/store.ts'
import { UpsinkError } from '../support/errors.ts'
import { type BackupEnd, readBackup } from './backup-file.ts'

/** Fills a new shard's folder from a backup. The shard then has all the records, and has made no commit. */
export async function unpackBackup(path: string, sink: string, dir: string, memory: LevelMemory): Promise<BackupEnd> {
  const level = await Level.open(join(dir, 'level'), memory)
  try {
    let end: BackupEnd | undefined
    for await (const part of readBackup(path)) {
      if (part.kind === 'head' && part.head.sink !== sink)
        throw new UpsinkError('CONFIG', `${path} is a backup of the sink ${part.head.sink}, not of ${sink}.`)
      if (part.kind === 'end') end = part.end
      if (part.kind !== 'records') continue
      for (const record = new RecordCursor(part.records); record.next(); ) {
        const key = part.records.subarray(record.keyStart, record.keyEnd)
        if (record.isRemoved) level.delete(key)
        else level.put(key, part.records.subarray(record.keyEnd, record.end))
      }
      await level.write()
    }
    const checkpoint: Checkpoint = { sequence: 0, touchedSequence: 0, timeMs: 0 }
    level.put(keyIn(Space.checkpoint), Buffer.from(JSON.stringify(checkpoint)))
    await level.write()
    return end as BackupEnd
  } finally {
    await level.close()
  }
}
