import type { OpenFiles, SharedFile } from './open-files.ts'

const WINDOW_BYTES = 2 ** 14
/** About as many as the files of one scan. */
const WINDOW_COUNT = 8

interface Window {
  readonly bytes: Buffer
  file: SharedFile | undefined
  start: number
  end: number
}

/** Reads files for those who go through them in order. A call to the system costs more than several blocks do. */
export class ReadAhead {
  readonly #files: OpenFiles
  readonly #windows = Array.from(
    { length: WINDOW_COUNT },
    (): Window => ({ bytes: Buffer.allocUnsafeSlow(WINDOW_BYTES), file: undefined, start: 0, end: 0 }),
  )
  #fillCount = 0

  constructor(files: OpenFiles) {
    this.#files = files
  }

  /** As `OpenFiles.read`. */
  read(file: SharedFile, offset: number, lengthBytes: number, into: Buffer): number {
    if (2 * lengthBytes > WINDOW_BYTES) return this.#files.read(file, offset, lengthBytes, into)
    const end = offset + lengthBytes
    const window =
      this.#windows.find((one) => one.file === file && one.start <= offset && end <= one.end) ??
      this.#fill(file, offset)
    return window.bytes.copy(into, 0, offset - window.start, Math.min(end, window.end) - window.start)
  }

  #fill(file: SharedFile, offset: number): Window {
    const window = this.#windows[this.#fillCount++ % WINDOW_COUNT]
    // It holds nothing, should the read fail.
    window.file = undefined
    window.end = offset + this.#files.read(file, offset, WINDOW_BYTES, window.bytes)
    window.start = offset
    window.file = file
    return window
  }
}
