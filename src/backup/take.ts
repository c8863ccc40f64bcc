import type { Table } from '../pipeline/table.ts'
import { writeRecord } from '../state/committed-records.ts'
import { Space } from '../state/spaces.ts'
import { ByteWriter } from '../support/bytes.ts'
import type { BackupPart } from './backup-file.ts'

const ALL_RECORDS = { gte: Buffer.of(Space.checkpoint + 1), lt: Buffer.of(0xff) }
const READ_BYTES = 2 ** 20

/**
 * A shard at exactly one commit, read while it goes on. LevelDB gives a blend of several commits, and those since the
 * start, laid over that, end at one, as they do after a crash. `keepJournal` must keep those after a sequence, until
 * the function that it gives is called.
 */
export async function* takeBackup(
  table: Table,
  keepJournal: (sequence: number) => () => void,
): AsyncGenerator<BackupPart> {
  const { shard, counters } = table
  let sequence = shard.log.durable$.value
  const letGo = keepJournal(sequence)
  try {
    yield { kind: 'head', head: { sink: table.name } }
    await shard.checkpoint()
    for (let page = await shard.storedPage(ALL_RECORDS); page.length > 0; ) {
      const records = new ByteWriter()
      for (const [key, value] of page) writeRecord(records, key, value)
      yield { kind: 'records', records: records.written() }
      page = await shard.storedPage({ gt: page[page.length - 1][0], lt: ALL_RECORDS.lt })
    }
    const last = shard.seal()
    const { rows, messages } = counters.value
    const end = { time: new Date(shard.nowMs()).toISOString(), rows, messages }
    await last.durable
    while (sequence < last.sequence) {
      const commits = (await shard.read(sequence, READ_BYTES)).slice(0, last.sequence - sequence)
      sequence += commits.length
      yield { kind: 'records', records: Buffer.concat(commits.map(({ records }) => records)) }
    }
    yield { kind: 'end', end }
  } finally {
    letGo()
  }
}
