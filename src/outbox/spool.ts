// A spool is a folder with a journal (state/journal-file.ts) whose payloads are net changes (changelog/net-changes.ts).
// Their time-to-live counts from time 0. It is written once, and is in use once the ledger names it.

import { randomUUID } from 'node:crypto'
import { rm } from 'node:fs/promises'
import { join } from 'node:path'
import { type NetChange, writeNetChangeHeader } from '../changelog/net-changes.ts'
import { Journal } from '../state/journal.ts'
import { ByteWriter } from '../support/bytes.ts'
import { UpsinkError } from '../support/errors.ts'
import type { ChangePage } from './change-merger.ts'

export interface SpoolFile {
  /** Its folder's name. */
  readonly id: string
  readonly frames: number
  readonly bytes: number
}

export function pageOf(changes: Buffer): ChangePage {
  return { changes, expiryOf: (ttlMs) => ttlMs }
}

export class SpoolWriter {
  readonly id: string
  /** The frame that is being filled. */
  out = new ByteWriter()
  readonly #journal: Journal
  readonly #frameBytes: number
  #bytes = 0

  constructor(id: string, journal: Journal, frameBytes: number) {
    this.id = id
    this.#journal = journal
    this.#frameBytes = frameBytes
  }

  get isFull(): boolean {
    return this.out.length >= this.#frameBytes
  }

  add({ view, keyStart, previousStart, rowStart, end, ttlMs }: NetChange): void {
    writeNetChangeHeader(this.out, previousStart - keyStart, rowStart - previousStart, end - rowStart, ttlMs)
    this.out.range(view, keyStart, end)
  }

  async endFrame(): Promise<void> {
    await this.#journal.append([this.out.written()])
    this.#bytes += this.out.length
    this.out.length = 0
  }

  /** A spool has at least one frame, which may be empty. */
  async finish(): Promise<SpoolFile> {
    if (this.out.length > 0 || this.#journal.lastSequence === 0) await this.endFrame()
    await this.close()
    this.out = new ByteWriter()
    return { id: this.id, frames: this.#journal.lastSequence, bytes: this.#bytes }
  }

  close(): Promise<void> {
    return this.#journal.close()
  }
}

/** The spools that one job makes. Those that it does not keep are removed when it ends. */
export class Scratch {
  readonly dir: string
  readonly memoryBytes: number
  readonly signal: AbortSignal
  readonly #made = new Map<string, SpoolWriter>()

  constructor(dir: string, memoryBytes: number, signal: AbortSignal) {
    this.dir = dir
    this.memoryBytes = memoryBytes
    this.signal = signal
  }

  async create(): Promise<SpoolWriter> {
    const id = randomUUID()
    const frameBytes = Math.min(this.memoryBytes / 4, 4 * 2 ** 20)
    const writer = new SpoolWriter(id, await Journal.open(join(this.dir, id)), frameBytes)
    this.#made.set(id, writer)
    return writer
  }

  async *read(spool: SpoolFile, framesDone = 0): AsyncIterable<ChangePage> {
    const reader = await SpoolReader.open(this.dir, spool.id)
    for (let frame = framesDone; frame < spool.frames; frame++) {
      this.signal.throwIfAborted()
      yield await reader.frameAfter(frame)
    }
  }

  keep({ id }: SpoolFile): void {
    this.#made.delete(id)
  }

  async remove(id: string): Promise<void> {
    await this.#made.get(id)?.close()
    this.#made.delete(id)
    await removeSpool(this.dir, id)
  }

  async close(): Promise<void> {
    for (const id of this.#made.keys()) await this.remove(id)
  }
}

export class SpoolReader {
  readonly id: string
  readonly #path: string
  readonly #journal: Journal

  private constructor(id: string, path: string, journal: Journal) {
    this.id = id
    this.#path = path
    this.#journal = journal
  }

  /** Holds no file open. */
  static async open(dir: string, id: string): Promise<SpoolReader> {
    const journal = await Journal.open(join(dir, id))
    await journal.close()
    return new SpoolReader(id, join(dir, id), journal)
  }

  async frameAfter(framesDone: number): Promise<ChangePage> {
    const [frame] = await this.#journal.read(framesDone, 0)
    if (!frame) throw new UpsinkError('STATE_DAMAGED', `The spool ${this.#path} has lost its end.`)
    return pageOf(frame.payload)
  }
}

export function removeSpool(dir: string, id: string): Promise<void> {
  return rm(join(dir, id), { recursive: true, force: true })
}
