// LevelDB maps the first thousand table files that a process opens into memory, and has no option against it. Every page
// that a compaction or a read touches would then count as resident, so the process would seem to grow with its state,
// whatever its budget; and a failing disk would kill it with SIGBUS. Further tables are read with pread, through the
// block cache. So a decoy database takes all thousand mappings, with empty tables, and stays open for good.
//
// The layouts are LevelDB's own: doc/log_format.md, doc/table_format.md and db/version_edit.cc.

import { mkdirSync, writeFileSync } from 'node:fs'
import { rm } from 'node:fs/promises'
import { join } from 'node:path'
import { ClassicLevel } from 'classic-level'
import { ByteWriter } from '../support/bytes.ts'
import { checksum, TABLE_FOOTER_BYTES, TABLE_MAGIC, WHOLE_RECORD } from './level-files.ts'

const MAPPINGS = 1000
const FIRST_TABLE = 100_000
/** The only level that is never compacted. */
const LAST_LEVEL = 6
const EditTag = { logNumber: 2, nextFileNumber: 3, lastSequence: 4, newFile: 7 } as const

let decoy: Promise<ClassicLevel<Buffer, Buffer>> | undefined

/** Call it before a database opens its first table. The folder is used for a moment, once in a process. */
export async function keepTablesUnmapped(scratchDir: string): Promise<void> {
  // The Windows port has no such limit to use up.
  if (process.platform === 'win32') return
  decoy ??= openDecoy(scratchDir).catch((error: unknown) => {
    decoy = undefined
    throw error
  })
  await decoy
}

async function openDecoy(dir: string): Promise<ClassicLevel<Buffer, Buffer>> {
  const table = emptyTable()
  await rm(dir, { recursive: true, force: true })
  try {
    mkdirSync(dir)
    for (let i = 0; i < MAPPINGS; i++) writeFileSync(join(dir, `${FIRST_TABLE + i}.ldb`), table)
    writeFileSync(join(dir, 'MANIFEST-000001'), manifest(table.length))
    writeFileSync(join(dir, 'CURRENT'), 'MANIFEST-000001\n')
    const db = new ClassicLevel<Buffer, Buffer>(dir, { keyEncoding: 'buffer', maxOpenFiles: 4 * MAPPINGS })
    await db.open()
    for (let i = 0; i < MAPPINGS; i++) db.getSync(keyOf(i))
    return db
  } finally {
    await rm(dir, { recursive: true, force: true })
  }
}

function keyOf(table: number): Buffer {
  return Buffer.of(table >> 8, table & 0xff)
}

/** One block with no entries, which the footer names as both the index and the index of filters. */
function emptyTable(): Buffer {
  const uncompressedBlock = Buffer.of(0, 0, 0, 0, 1, 0, 0, 0, 0)
  const table = Buffer.alloc(uncompressedBlock.length + 4 + TABLE_FOOTER_BYTES)
  uncompressedBlock.copy(table)
  const footerAt = table.writeUInt32LE(checksum(uncompressedBlock), uncompressedBlock.length)
  table.set([0, 8, 0, 8], footerAt)
  TABLE_MAGIC.copy(table, table.length - TABLE_MAGIC.length)
  return table
}

/** One log record, which says that each table holds one key of its own. */
function manifest(tableBytes: number): Buffer {
  const edit = new ByteWriter()
  edit.byte(WHOLE_RECORD)
  const numbers = [EditTag.logNumber, 0, EditTag.nextFileNumber, FIRST_TABLE + MAPPINGS, EditTag.lastSequence, 1]
  for (const number of numbers) edit.varint(number)
  for (let i = 0; i < MAPPINGS; i++) {
    for (const number of [EditTag.newFile, LAST_LEVEL, FIRST_TABLE + i, tableBytes]) edit.varint(number)
    const putAtSequenceOne = Buffer.concat([keyOf(i), Buffer.of(1, 1, 0, 0, 0, 0, 0, 0)])
    for (const bound of [putAtSequenceOne, putAtSequenceOne]) {
      edit.varint(bound.length)
      edit.buffer(bound)
    }
  }
  const header = Buffer.alloc(6)
  header.writeUInt32LE(checksum(edit.written()))
  header.writeUInt16LE(edit.length - 1, 4)
  return Buffer.concat([header, edit.written()])
}
