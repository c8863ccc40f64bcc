// LevelDB, as classic-level builds it, trusts its files: it passes over a damaged log record in silence, and never
// compares a table block with its checksum. So the files are checked here, before LevelDB sees them.
// The layouts are those of LevelDB's doc/log_format.md and doc/table_format.md.

import { readdir, readFile } from 'node:fs/promises'
import { join } from 'node:path'
import { VarintReader, viewOf } from '../support/bytes.ts'
import { crc32c } from '../support/checksums.ts'
import { UpsinkError } from '../support/errors.ts'

const LOG_BLOCK_BYTES = 32_768
const LOG_HEADER_BYTES = 7
export const WHOLE_RECORD = 1
const FIRST_FRAGMENT = 2
export const TABLE_FOOTER_BYTES = 48
export const TABLE_MAGIC = Buffer.from('57fb808b247547db', 'hex')

type Uncompress = (bytes: Buffer) => Buffer

/** LevelDB's masked CRC-32C. */
export function checksum(bytes: Buffer): number {
  const crc = crc32c(bytes)
  return (((crc >>> 15) | (crc << 17)) + 0xa282ead8) >>> 0
}

/** Throws STATE_DAMAGED for the first unsound file. Gives whether the folder holds a database. */
export async function checkLevelFiles(dir: string): Promise<boolean> {
  const names = (await readdir(dir)).filter((name) => /^\d+\.(log|ldb)$/.test(name))
  if (names.length === 0) return false
  const { uncompressSync } = await import('snappy')
  for (const name of names) {
    const bytes = await readFile(join(dir, name))
    if (name.endsWith('.log') ? isSoundLog(bytes) : isSoundTable(bytes, uncompressSync as Uncompress)) continue
    throw new UpsinkError('STATE_DAMAGED', `${join(dir, name)} fails its checksum.`)
  }
  return true
}

/** Every write is synced, so a crash can tear only the last: no record may start after a bad fragment. */
function isSoundLog(log: Buffer): boolean {
  let hasSeenBad = false
  for (let block = 0; block < log.length; block += LOG_BLOCK_BYTES) {
    const blockEnd = Math.min(block + LOG_BLOCK_BYTES, log.length)
    for (let at = block; at + LOG_HEADER_BYTES <= blockEnd; ) {
      const end = at + LOG_HEADER_BYTES + log.readUInt16LE(at + 4)
      if (end > blockEnd || checksum(log.subarray(at + 6, end)) !== log.readUInt32LE(at)) {
        // LevelDB drops the rest of the block too.
        hasSeenBad = true
        break
      }
      if (hasSeenBad && (log[at + 6] === WHOLE_RECORD || log[at + 6] === FIRST_FRAGMENT)) return false
      at = end
    }
  }
  return true
}

/** A table with no footer was being written in a crash; if LevelDB still needs it, it says so itself. */
function isSoundTable(table: Buffer, uncompress: Uncompress): boolean {
  if (table.length < TABLE_FOOTER_BYTES || !table.subarray(-TABLE_MAGIC.length).equals(TABLE_MAGIC)) return true
  const checkedBlock = (handle: VarintReader): Buffer => {
    const start = handle.next()
    const block = table.subarray(start, start + handle.next() + 1)
    if (checksum(block) !== table.readUInt32LE(start + block.length)) throw new RangeError('wrong checksum')
    return block
  }
  try {
    const footer = new VarintReader(viewOf(table), table.length - TABLE_FOOTER_BYTES)
    // The first block leads to the filter and the second to the data.
    for (const stored of [checkedBlock(footer), checkedBlock(footer)]) {
      const index = stored.at(-1) === 0 ? stored.subarray(0, -1) : uncompress(stored.subarray(0, -1))
      const entriesEnd = index.length - 4 * (index.readUInt32LE(index.length - 4) + 1)
      for (const entry = new VarintReader(viewOf(index), 0); entry.at < entriesEnd; ) {
        const [, keyBytes] = [entry.next(), entry.next(), entry.next()]
        entry.at += keyBytes
        checkedBlock(entry)
      }
    }
    return true
  } catch (error) {
    if (error instanceof RangeError) return false
    throw error
  }
}
