// LevelDB, as classic-level builds it, trusts its files: it passes over a damaged log record in silence, and never
// compares a table block with its checksum. So the files are checked here, before LevelDB sees them.
// The layouts are those of LevelDB's doc/log_format.md and doc/table_format.md.

import { readdir, readFile } from 'node:fs/promises'
import { join } from 'node:path'
import { VarintReader, viewOf } from '../support/bytes.ts'
import { crc32c } from '../support/checksums.ts'
import { UpsinkError } from '../support/errors.ts'
import { readFileIfPresent } from '../support/files.ts'

const LOG_BLOCK_BYTES = 32_768
const LOG_HEADER_BYTES = 7
export const WHOLE_RECORD = 1
const FIRST_FRAGMENT = 2
const LAST_FRAGMENT = 4
const RECORD_START_BYTES = 12
/** Each edit in a manifest starts with this field. */
const LOG_NUMBER_TAG = 2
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
  for (const name of names.filter((one) => one.endsWith('.ldb'))) {
    const path = join(dir, name)
    if (!isSoundTable(await readFile(path), uncompressSync as Uncompress)) throw damaged(path, 'fails its checksum')
  }
  const logs = names.filter((name) => name.endsWith('.log')).map((name) => Number.parseInt(name, 10))
  await checkLogs(
    dir,
    logs.sort((a, b) => a - b),
  )
  return true
}

function damaged(path: string, cause: string): UpsinkError {
  return new UpsinkError('STATE_DAMAGED', `${path} ${cause}.`)
}

/**
 * The logs must go on from the manifest's tables with no gap. LevelDB takes a cut file for a crash, and goes on with
 * the next log, whose checkpoint would then vouch for rows that are gone.
 */
async function checkLogs(dir: string, numbers: readonly number[]): Promise<void> {
  const pathOf = (number: number): string => join(dir, `${String(number).padStart(6, '0')}.log`)
  const first = await firstLiveLog(dir)
  if (first === undefined) return
  if (!numbers.includes(first)) throw damaged(pathOf(first), 'is missing, or the manifest that names it is cut short')
  let next: bigint | undefined
  for (const number of numbers.filter((one) => one >= first)) {
    // A write starts with its first record's u64 number, and the u32 count of its records.
    for (const write of await recordsOf(pathOf(number))) {
      const follows = next === undefined ? number === first : write.readBigUInt64LE() === next
      if (!follows) throw damaged(pathOf(number), 'follows a log that is cut short or missing')
      next = write.readBigUInt64LE() + BigInt(write.readUInt32LE(8))
    }
  }
}

/** The oldest log that is in no table. Undefined for a database that was never opened, or that LevelDB refuses itself. */
async function firstLiveLog(dir: string): Promise<number | undefined> {
  const [name] = /^MANIFEST-\d+/.exec(String(await readFileIfPresent(join(dir, 'CURRENT')))) ?? []
  const edit = name && (await recordsOf(join(dir, name))).findLast(([tag]) => tag === LOG_NUMBER_TAG)
  return edit ? new VarintReader(viewOf(edit), 1).next() : undefined
}

/**
 * The start of each whole record of a log or a manifest. Every write is synced, so a crash can tear only the last: no
 * record may start after a bad fragment.
 */
async function recordsOf(path: string): Promise<Buffer[]> {
  const log = await readFile(path)
  const [records, fragments]: Buffer[][] = [[], []]
  let hasSeenBad = false
  for (let block = 0; block < log.length; block += LOG_BLOCK_BYTES) {
    const blockEnd = Math.min(block + LOG_BLOCK_BYTES, log.length)
    for (let at = block; at + LOG_HEADER_BYTES <= blockEnd; ) {
      const [end, kind] = [at + LOG_HEADER_BYTES + log.readUInt16LE(at + 4), log[at + 6]]
      if (end > blockEnd || checksum(log.subarray(at + 6, end)) !== log.readUInt32LE(at)) {
        // LevelDB drops the rest of the block too.
        hasSeenBad = true
        break
      }
      if (hasSeenBad && (kind === WHOLE_RECORD || kind === FIRST_FRAGMENT)) throw damaged(path, 'fails its checksum')
      fragments.push(log.subarray(at + LOG_HEADER_BYTES, end))
      if (!hasSeenBad && (kind === WHOLE_RECORD || kind === LAST_FRAGMENT))
        records.push(Buffer.concat(fragments.splice(0), RECORD_START_BYTES))
      at = end
    }
  }
  return records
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
