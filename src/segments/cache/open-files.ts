import { closeSync, openSync, readSync } from 'node:fs'

/** A file that `OpenFiles` opens and closes as it sees fit. */
export class SharedFile {
  readonly path: string
  descriptor: number | undefined = undefined
  /** Whether it was read since it last came up for closing. */
  isUsed = false

  constructor(path: string) {
    this.path = path
  }
}

/** Keeps a bounded number of files open. Reads are synchronous, so none is closed in use. */
export class OpenFiles {
  readonly limit: number
  /** They come up for closing in turn, and one that was used gets another round. */
  readonly #open: SharedFile[] = []
  #turn = 0

  constructor(limit: number) {
    this.limit = limit
  }

  get count(): number {
    return this.#open.length
  }

  /** Gives how many bytes there were. */
  read(file: SharedFile, offset: number, lengthBytes: number, into: Buffer): number {
    if (file.descriptor === undefined) {
      file.descriptor = openSync(file.path, 'r')
      this.#admit(file)
    } else file.isUsed = true
    return readSync(file.descriptor, into, 0, lengthBytes, offset)
  }

  close(file: SharedFile): void {
    if (file.descriptor === undefined) return
    this.#open.splice(this.#open.indexOf(file), 1)
    shut(file)
  }

  #admit(file: SharedFile): void {
    const open = this.#open
    if (open.length < this.limit) {
      open.push(file)
      return
    }
    for (;;) {
      this.#turn = (this.#turn + 1) % open.length
      if (!open[this.#turn].isUsed) break
      open[this.#turn].isUsed = false
    }
    const old = open[this.#turn]
    open[this.#turn] = file
    shut(old)
  }
}

function shut(file: SharedFile): void {
  const descriptor = file.descriptor as number
  file.descriptor = undefined
  closeSync(descriptor)
}
