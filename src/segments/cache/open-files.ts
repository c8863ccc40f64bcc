import { closeSync, openSync, readSync } from 'node:fs'

interface OpenFile {
  readonly descriptor: number
  isUsed: boolean
}

/** Reads files by path, and keeps a bounded number of them open. Reads are synchronous, so none is closed in use. */
export class OpenFiles {
  readonly limit: number
  /** In the order in which they come up for closing. One that was used since its last turn gets another. */
  readonly #files = new Map<string, OpenFile>()

  constructor(limit: number) {
    this.limit = limit
  }

  get count(): number {
    return this.#files.size
  }

  /** Gives how many bytes there were. */
  read(path: string, offset: number, lengthBytes: number, into: Buffer): number {
    const file = this.#files.get(path) ?? this.#open(path)
    file.isUsed = true
    return readSync(file.descriptor, into, 0, lengthBytes, offset)
  }

  close(path: string): void {
    const file = this.#files.get(path)
    this.#files.delete(path)
    if (file) closeSync(file.descriptor)
  }

  #open(path: string): OpenFile {
    for (const [oldPath, old] of this.#files) {
      if (this.#files.size < this.limit) break
      if (old.isUsed) {
        old.isUsed = false
        this.#files.delete(oldPath)
        this.#files.set(oldPath, old)
      } else this.close(oldPath)
    }
    const file = { descriptor: openSync(path, 'r'), isUsed: false }
    this.#files.set(path, file)
    return file
  }
}
