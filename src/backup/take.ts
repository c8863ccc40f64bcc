import type { Table } from '../pipeline/table.ts'
import { writeRecord } from '../state/committed-records.ts'
import { Space } from '../state/spaces.ts'
import { ByteWriter } from '../support/bytes.ts'
import type { BackupPart } from './backup-file.ts'

const ALL_RECORDS = { gte: Buffer.of(Space.checkpoint + 1), lt: Buffer.of(0xff) }
const READ_BYTES = 2 ** 20

/**
 * A shard at exactly one commit, read while it goes on. As in a checkpoint, the records are a blend of several commits,
 * and the commits since the start, laid over them, end at one. `keepJournal` must keep those after a sequence, until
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
    const slot = shard.slot()
    let page = new ByteWriter()
    for await (const _ of shard.visit(ALL_RECORDS, slot, () => writeRecord(page, slot.key.written(), slot.value()))) {
      const records = page.written()
      page = new ByteWriter()
      yield { kind: 'records', records }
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
