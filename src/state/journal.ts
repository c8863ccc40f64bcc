import { closeSync, openSync, read } from 'node:fs'
import { type FileHandle, open, readdir, stat, truncate, unlink } from 'node:fs/promises'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { ByteWriter } from '../support/bytes.ts'
import { makeFolder, replaceFile } from '../support/files.ts'
import { damagedJournal, FILE_HEADER, frameHeader, frameOffsets, payloadAt } from './journal-file.ts'

export interface Frame {
  readonly sequence: number
  readonly payload: Buffer
}

interface JournalFile {
  readonly path: string
  readonly firstSequence: number
  sizeBytes: number
  /** As `frameOffsets` gives them. Kept for a few files only, so that a long backlog costs no memory. */
  offsets: number[] | undefined
}

export interface JournalOptions {
  readonly fileBytes?: number
  /** If false, an append outlasts the process at once, and a power cut only after `sync`. */
  readonly syncsAppends?: boolean
}

const FILE_NAME = /^(\d{16})\.journal$/
const INDEXED_FILES = 16

/**
 * Numbered, checksummed payloads in append-only files, trimmed from the front a file at a time.
 * After a failed append the journal must be closed: only opening it again finds out what reached the disk.
 */
export class Journal {
  readonly #dir: string
  readonly #fileBytes: number
  readonly #syncsAppends: boolean
  readonly #files: JournalFile[]
  readonly #indexed = new Set<JournalFile>()
  #writer: FileHandle | undefined
  #lastSequence: number

  private constructor(dir: string, options: Required<JournalOptions>, files: JournalFile[], lastSequence: number) {
    this.#dir = dir
    this.#fileBytes = options.fileBytes
    this.#syncsAppends = options.syncsAppends
    this.#files = files
    this.#lastSequence = lastSequence
  }

  /** Cuts off a write that a crash tore. Other frames are checked as they are read. */
  static async open(dir: string, given: JournalOptions = {}): Promise<Journal> {
    const options = { fileBytes: given.fileBytes ?? 8 * 2 ** 20, syncsAppends: given.syncsAppends ?? true }
    await makeFolder(dir)
    const files: JournalFile[] = []
    for (const name of (await readdir(dir)).filter((name) => FILE_NAME.test(name)).sort()) {
      const path = join(dir, name)
      files.push({
        path,
        firstSequence: Number.parseInt(name, 10),
        sizeBytes: (await stat(path)).size,
        offsets: undefined,
      })
    }
    const last = files.at(-1)
    if (!last) return new Journal(dir, options, files, 0)
    last.offsets = frameOffsets(last.path, last.firstSequence, options.syncsAppends ? 'last-write' : 'any-write')
    const soundBytes = last.offsets[last.offsets.length - 1]
    if (soundBytes < last.sizeBytes) await truncate(last.path, soundBytes)
    last.sizeBytes = soundBytes
    const journal = new Journal(dir, options, files, last.firstSequence + last.offsets.length - 2)
    // A killed process may have written its last frame and never synced it.
    journal.#writer = await open(last.path, 'a')
    await journal.#writer.datasync()
    return journal
  }

  /** Opens an empty folder as a journal whose first frame will be the one after `sequence`. */
  static async startAfter(dir: string, sequence: number): Promise<Journal> {
    const journal = await Journal.open(dir)
    journal.#lastSequence = sequence
    await journal.#startFile()
    return journal
  }

  /** The last durable frame's; 0 before the first. */
  get lastSequence(): number {
    return this.#lastSequence
  }

  /** The first frame that has not been trimmed. */
  get firstSequence(): number {
    return this.#files[0]?.firstSequence ?? 1
  }

  /**
   * Makes the next frames durable, all or none, each given as the parts of its payload. One call at a time, and none
   * during `trim`.
   */
  async append(...payloads: (readonly Buffer[])[]): Promise<void> {
    const frames = payloads.map((parts, i) => [
      frameHeader(this.#lastSequence + 1 + i, i, payloads.length - 1 - i, parts),
      ...parts,
    ])
    const buffers = frames.flat()
    if ((this.#files.at(-1)?.sizeBytes ?? Number.POSITIVE_INFINITY) >= this.#fileBytes) await this.#startFile()
    const writer = this.#writer as FileHandle
    const { bytesWritten } = await writer.writev(buffers)
    // A short write hides its cause, such as a full disk, which writing the rest brings out.
    if (bytesWritten < totalLength(buffers)) await writer.appendFile(Buffer.concat(buffers).subarray(bytesWritten))
    if (this.#syncsAppends) await writer.datasync()
    const file = this.#files[this.#files.length - 1]
    for (const frame of frames) {
      file.sizeBytes += totalLength(frame)
      file.offsets?.push(file.sizeBytes)
    }
    this.#lastSequence += frames.length
  }

  async sync(): Promise<void> {
    if (!this.#syncsAppends) await this.#writer?.datasync()
  }

  async #startFile(): Promise<void> {
    const firstSequence = this.#lastSequence + 1
    if (this.#files.at(-1)?.firstSequence === firstSequence) return
    const path = join(this.#dir, `${String(firstSequence).padStart(16, '0')}.journal`)
    await this.sync()
    await replaceFile(path, FILE_HEADER)
    await this.close()
    this.#writer = await open(path, 'a')
    const finished = this.#files.at(-1)
    this.#files.push({ path, firstSequence, sizeBytes: FILE_HEADER.length, offsets: [FILE_HEADER.length] })
    if (finished) this.#keepIndexOf(finished)
  }

  /**
   * Consecutive frames after `sequence`: at least one if there is any, and no more once past `maxBytes`. They lie in
   * `into`, over what it held.
   */
  async read(sequence: number, maxBytes: number, into = new ByteWriter(0)): Promise<Frame[]> {
    if (sequence >= this.#lastSequence) return []
    const file = this.#files.findLast(({ firstSequence }) => firstSequence <= sequence + 1)
    const offsets = file && (file.offsets ?? this.#index(file))
    const first = sequence + 1 - (file?.firstSequence ?? 0)
    if (!offsets || first + 1 >= offsets.length) {
      throw damagedJournal(file?.path ?? this.#dir, `commit ${sequence + 1} is missing`)
    }
    let end = first + 1
    while (end + 1 < offsets.length && offsets[end] - offsets[first] < maxBytes) end++
    const bytes = await readRange(file.path, offsets[first], offsets[end], into)
    return offsets.slice(first, end).map((offset, i) => {
      const payload = payloadAt(bytes, offset - offsets[first], sequence + 1 + i)
      if (!payload) throw damagedJournal(file.path, `commit ${sequence + 1 + i} fails its checksum`)
      return { sequence: sequence + 1 + i, payload }
    })
  }

  #index(file: JournalFile): number[] {
    const offsets = frameOffsets(file.path, file.firstSequence, 'none')
    file.offsets = offsets
    this.#keepIndexOf(file)
    return offsets
  }

  #keepIndexOf(file: JournalFile): void {
    this.#indexed.add(file)
    if (this.#indexed.size <= INDEXED_FILES) return
    const [oldest] = this.#indexed
    oldest.offsets = undefined
    this.#indexed.delete(oldest)
  }

  /** The size of the frames after `sequence`; it may count those before it in the same file too. */
  bytesAfter(sequence: number): number {
    let bytes = 0
    for (let i = this.#files.length - 1; i >= 0; i--) {
      const { firstSequence, sizeBytes, offsets } = this.#files[i]
      if (firstSequence <= sequence + 1) {
        return bytes + sizeBytes - (offsets ? (offsets[sequence + 1 - firstSequence] ?? sizeBytes) : 0)
      }
      bytes += sizeBytes
    }
    return bytes
  }

  /** Deletes the files that hold nothing after `sequence`. An empty file stays, to keep the numbering. */
  async trim(sequence: number): Promise<void> {
    if (sequence >= this.#lastSequence && this.#files.length > 0) await this.#startFile()
    while (this.#files.length > 1 && this.#files[1].firstSequence <= sequence + 1) {
      const [file] = this.#files.splice(0, 1)
      this.#indexed.delete(file)
      await unlink(file.path)
    }
  }

  async close(): Promise<void> {
    await this.#writer?.close()
    this.#writer = undefined
  }
}

function totalLength(buffers: readonly Buffer[]): number {
  return buffers.reduce((sum, buffer) => sum + buffer.length, 0)
}

/** Each asynchronous step waits for a batch of a busy sink, so only the read itself is one. */
async function readRange(path: string, start: number, end: number, into: ByteWriter): Promise<Buffer> {
  into.length = 0
  into.reserve(end - start)
  const bytes = into.written()
  const file = openSync(path, 'r')
  const { bytesRead } = await promisify(read)(file, bytes, 0, bytes.length, start).finally(() => closeSync(file))
  return bytes.subarray(0, bytesRead)
}
