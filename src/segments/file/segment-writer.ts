import { type FileHandle, open, rm } from 'node:fs/promises'
import { dirname } from 'node:path'
import { ByteWriter } from '../../support/bytes.ts'
import { crc32 } from '../../support/checksums.ts'
import { syncFolder } from '../../support/files.ts'
import { keyEndAt, Place, timeMsAt } from '../version.ts'
import { FILE_HEADER } from './format.ts'
import { FileTail, TreeWriter } from './tree-writer.ts'

/** The work between two turns of the event loop. */
const STEP_BYTES = 2 * 2 ** 20

/** What is known of a segment without reading it. */
export interface SegmentFacts {
  readonly sizeBytes: number
  /** The footer's. */
  readonly checksum: number
  readonly fromMs: number
  readonly untilMs: number
  /** What its earlier versions and its deletes take: all that the passing of time can make needless. */
  readonly historyBytes: number
}

/** Which versions no read can ask for any more. */
export interface Pruning {
  /** No read is as of a time before this. */
  readonly horizonMs: number
  /** Whether no older segment exists, so that a delete has nothing to hide. */
  readonly isOldest: boolean
}

/** Writes one segment file. It is in no reader's view until the manifest names it. */
export class SegmentWriter {
  readonly #pruning: Pruning
  readonly #file: FileHandle
  readonly #tail = new FileTail(2 ** 14)
  readonly #latest = new TreeWriter(this.#tail)
  readonly #earlier = new TreeWriter(this.#tail)
  /** The last version that was given and not pruned. */
  readonly #last = new Place()
  #stepBytes = 0
  #historyBytes = 0
  #fromMs = Number.POSITIVE_INFINITY
  #untilMs = Number.NEGATIVE_INFINITY

  private constructor(file: FileHandle, pruning: Pruning) {
    this.#file = file
    this.#pruning = pruning
    this.#tail.buffer(FILE_HEADER)
  }

  /** Makes a durable file of what `fill` adds. It leaves none if that comes to nothing, or fails. */
  static async write(
    path: string,
    pruning: Pruning,
    fill: (writer: SegmentWriter) => Promise<void>,
  ): Promise<SegmentFacts | undefined> {
    const file = await open(path, 'wx')
    let facts: SegmentFacts | undefined
    try {
      const writer = new SegmentWriter(file, pruning)
      await fill(writer)
      facts = await writer.#finish(dirname(path))
      return facts
    } finally {
      await file.close()
      if (!facts) await rm(path, { force: true })
    }
  }

  /** Whether it is time to `drain`. */
  get isFull(): boolean {
    return this.#stepBytes >= STEP_BYTES
  }

  /** Takes versions in their order. Of two with the same key and time, the first counts. */
  add(view: DataView, at: number, end: number): void {
    const { horizonMs, isOldest } = this.#pruning
    const last = this.#last
    const timeMs = timeMsAt(view, at)
    const isEarlier = last.length > 0 && last.hasKeyOf(view, at)
    this.#stepBytes += end - at
    if (isEarlier && (last.timeMs <= horizonMs || last.timeMs === timeMs)) return
    last.setFrom(view, at, timeMs)
    const isDelete = keyEndAt(view, at) === end
    if (isDelete && isOldest && timeMs <= horizonMs) return
    if (isEarlier || isDelete) this.#historyBytes += end - at
    if (timeMs < this.#fromMs) this.#fromMs = timeMs
    if (timeMs > this.#untilMs) this.#untilMs = timeMs
    const tree = isEarlier ? this.#earlier : this.#latest
    tree.add(view, at, end)
  }

  async drain(): Promise<void> {
    const tail = this.#tail
    // With nothing to write, the event loop must still get its turn.
    if (tail.length === 0) await new Promise(setImmediate)
    // `appendFile` would take a turn for each half megabyte, and a busy sink a batch in each.
    for (let at = 0; at < tail.length; ) at += (await this.#file.write(tail.bytes, at, tail.length - at)).bytesWritten
    tail.offset += tail.length
    tail.length = 0
    this.#stepBytes = 0
  }

  async #finish(dir: string): Promise<SegmentFacts | undefined> {
    if (this.#fromMs > this.#untilMs) return undefined
    const footer = new ByteWriter()
    this.#latest.finish(footer)
    this.#earlier.finish(footer)
    const checksum = crc32(footer.written())
    footer.int32(checksum)
    this.#tail.buffer(footer.written())
    await this.drain()
    await Promise.all([this.#file.datasync(), syncFolder(dir)])
    return {
      sizeBytes: this.#tail.offset,
      checksum,
      fromMs: this.#fromMs,
      untilMs: this.#untilMs,
      historyBytes: this.#historyBytes,
    }
  }
}
