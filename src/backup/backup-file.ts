// A backup of one sink, version 1. Numbers are little-endian.
//
//   "upsink backup 1\n" | frames
//   frame:  u8 kind | u32 length of the payload | u32 checksum | payload, compressed as a raw Snappy block
//
//   kind 1, first and once:  a `BackupHead` as JSON
//   kind 2:                  records of a state of version 1, in their form in a commit; a later one replaces an earlier
//   kind 3, last and once:   a `BackupEnd` as JSON
//
// A checksum is the CRC-32 of the kinds, lengths and payloads of all frames so far, so none can be lost or moved.

import { type FileHandle, open } from 'node:fs/promises'
import { compress, uncompress } from 'snappy'
import { VarintReader, viewOf } from '../support/bytes.ts'
import { crc32 } from '../support/checksums.ts'
import { messageOf, UpsinkError } from '../support/errors.ts'

const TITLE = 'upsink backup '
const VERSION = 1
const FIRST_LINE = Buffer.from(`${TITLE}${VERSION}\n`)
const KINDS = ['head', 'records', 'end'] as const
const CHECKSUM = 5
const FRAME_HEADER_BYTES = 9
const PIECE_BYTES = 4 * 2 ** 20
/** Snappy's best is 64 bytes from three. */
const MOST_INFLATION = 22

export interface BackupHead {
  readonly sink: string
}

/** The moment that the backup shows. */
export interface BackupEnd {
  readonly time: string
  readonly rows: number
  readonly messages: number
}

export type BackupPart =
  | { readonly kind: 'head'; readonly head: BackupHead }
  | { readonly kind: 'records'; readonly records: Buffer }
  | { readonly kind: 'end'; readonly end: BackupEnd }

function checksumOf(header: Buffer, payload: Buffer, earlier: number): number {
  return crc32(payload, crc32(header.subarray(0, CHECKSUM), earlier))
}

export async function* encodeBackup(parts: AsyncIterable<BackupPart>): AsyncGenerator<Buffer> {
  let checksum = 0
  for await (const part of parts) {
    const payload = await compress(
      part.kind === 'records' ? part.records : JSON.stringify(part.kind === 'head' ? part.head : part.end),
    )
    const header = Buffer.alloc(FRAME_HEADER_BYTES, KINDS.indexOf(part.kind) + 1)
    header.writeUInt32LE(payload.length, 1)
    checksum = checksumOf(header, payload, checksum)
    header.writeUInt32LE(checksum, CHECKSUM)
    yield Buffer.concat([...(part.kind === 'head' ? [FIRST_LINE] : []), header, payload])
  }
}

/** Each part once it has passed its checksum. The backup is whole only if this ends without an error. */
export async function* readBackup(path: string): AsyncGenerator<BackupPart> {
  const file = await open(path).catch((error: unknown) => {
    throw new UpsinkError('CONFIG', `Cannot read the backup ${path}: ${messageOf(error)}`)
  })
  const damaged = (cause: string): UpsinkError =>
    new UpsinkError('STATE_DAMAGED', `The backup ${path} is damaged: ${cause}.`)
  try {
    const facts = await file.stat()
    checkFirstLine(path, facts.isFile() ? await readAt(file, 0, 2 * FIRST_LINE.length) : Buffer.alloc(0))
    let checksum = 0
    for (let at = FIRST_LINE.length; ; ) {
      const header = await readAt(file, at, FRAME_HEADER_BYTES)
      const end = at + FRAME_HEADER_BYTES + (header.length < FRAME_HEADER_BYTES ? 0 : header.readUInt32LE(1))
      if (end > facts.size) throw damaged(`it is cut short in the frame at byte ${at}`)
      const start = at + FRAME_HEADER_BYTES
      // A damaged length can be gigabytes, so a long frame is held only once it has passed.
      const piece = await readAt(file, start, Math.min(PIECE_BYTES, end - start))
      checksum = checksumOf(header, piece, checksum)
      for (let next = start + PIECE_BYTES; next < end; next += PIECE_BYTES)
        checksum = crc32(await readAt(file, next, Math.min(PIECE_BYTES, end - next)), checksum)
      if (checksum !== header.readUInt32LE(CHECKSUM)) throw damaged(`the frame at byte ${at} fails its checksum`)
      const kind = KINDS[header[0] - 1]
      if (!kind || (kind === 'head') !== (at === FIRST_LINE.length))
        throw damaged(`the frame at byte ${at} is misplaced`)
      if (kind === 'end' && end < facts.size) throw damaged(`it goes on after its end at byte ${end}`)
      const payload = end - start > PIECE_BYTES ? await readAt(file, start, end - start) : piece
      yield await partOf(kind, payload).catch(() =>
        Promise.reject(damaged(`the frame at byte ${at} cannot be unpacked`)),
      )
      if (kind === 'end') return
      at = end
    }
  } finally {
    await file.close()
  }
}

async function partOf(kind: BackupPart['kind'], payload: Buffer): Promise<BackupPart> {
  // A block starts with the size of what it holds.
  if (new VarintReader(viewOf(payload), 0).next() > MOST_INFLATION * payload.length) throw new RangeError('too large')
  const bytes = (await uncompress(payload)) as Buffer
  if (kind === 'records') return { kind, records: bytes }
  return kind === 'head' ? { kind, head: JSON.parse(bytes.toString()) } : { kind, end: JSON.parse(bytes.toString()) }
}

function checkFirstLine(path: string, start: Buffer): void {
  const [, version] = new RegExp(`^${TITLE}([1-9]\\d*)\n`).exec(start.toString('latin1')) ?? []
  if (version === undefined) throw new UpsinkError('STATE_DAMAGED', `${path} is not a backup of upsink's.`)
  if (Number(version) !== VERSION)
    throw new UpsinkError('STATE_DAMAGED', `${path} has format version ${version}, and this release reads ${VERSION}.`)
}

/** Whether a file is empty or begins as a backup does, whatever its version and its health. */
export async function looksLikeBackup(path: string): Promise<boolean> {
  const file = await open(path)
  return TITLE.startsWith((await readAt(file, 0, TITLE.length).finally(() => file.close())).toString())
}

async function readAt(file: FileHandle, position: number, length: number): Promise<Buffer> {
  const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(Math.min(length, 2 ** 31 - 1)), { position })
  return buffer.subarray(0, bytesRead)
}
