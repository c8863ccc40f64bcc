import { createReadStream } from 'node:fs'
import { access, constants, realpath, stat } from 'node:fs/promises'
import { addAbortSignal, pipeline, type Readable } from 'node:stream'
import { messageOf, UpsinkError } from '../../src/support/errors.ts'

const CHUNK_BYTES = 2 ** 20
const STANDARD_INPUT = '-'

/** A file or a pipe that was named for reading. */
export interface Input {
  readonly path: string
  /** What errors call it. */
  readonly label: string
  /** The same for every path to the file. All pipes share one, since their paths mean nothing the next time. */
  readonly identity: string
  /** Changes whenever the file does. A pipe has none. */
  readonly stamp: string | undefined
  readonly sizeBytes: number | undefined
}

export async function findInput(path: string): Promise<Input> {
  const pipe = { path, label: path, identity: STANDARD_INPUT, stamp: undefined, sizeBytes: undefined }
  if (path === STANDARD_INPUT) return { ...pipe, label: 'stdin' }
  try {
    const facts = await stat(path, { bigint: true })
    if (facts.isDirectory()) throw new Error('it is a folder. Name the files in it')
    await access(path, constants.R_OK)
    if (!facts.isFile()) return pipe
    const stamp = [facts.ino, facts.size, facts.mtimeNs, facts.ctimeNs].join(':')
    return { path, label: path, identity: await realpath(path), stamp, sizeBytes: Number(facts.size) }
  } catch (error) {
    const cause = (error as NodeJS.ErrnoException).code === 'ENOENT' ? 'there is no such file' : messageOf(error)
    throw new UpsinkError('CONFIG', `Cannot read ${path}: ${cause}.`, { cause: error })
  }
}

/** An input's content in chunks, unpacked if it is gzip. The stream underneath reads one chunk ahead. */
export class Content {
  isGzip = false
  /** How much of the input itself has been taken, before any unpacking. */
  takenBytes: number
  readonly #input: Input
  readonly #stream: Readable
  readonly #chunks: AsyncIterator<Buffer>
  readonly #givenBack: Buffer[] = []

  /** Only a plain file can start past its first byte. */
  constructor(input: Input, start: number, signal: AbortSignal) {
    this.#input = input
    this.takenBytes = start
    const options = { highWaterMark: CHUNK_BYTES, start: start || undefined }
    const stream = input.path === STANDARD_INPUT ? process.stdin : createReadStream(input.path, options)
    this.#stream = addAbortSignal(signal, stream)
    this.#chunks = start === 0 ? this.#unpacked() : this.#raw()
  }

  async next(): Promise<Buffer | undefined> {
    try {
      return this.#givenBack.pop() ?? (await this.#chunks.next()).value
    } catch (error) {
      if ((error as Error).name === 'AbortError') throw error
      const cause = (error as NodeJS.ErrnoException).code?.startsWith('Z_')
        ? `its gzip data is damaged or cut short (${messageOf(error)})`
        : messageOf(error)
      throw new UpsinkError('SOURCE', `Cannot read ${this.#input.label}: ${cause}. Mend it and run again.`, {
        cause: error,
      })
    }
  }

  /** Makes these bytes the next chunk. */
  giveBack(bytes: Buffer): void {
    if (bytes.length > 0) this.#givenBack.push(bytes)
  }

  /** The coming bytes, without taking them: at least `count`, unless there are fewer. */
  async peek(count: number): Promise<Buffer> {
    const chunks: Buffer[] = []
    for (let length = 0; length < count; length += chunks[chunks.length - 1].length) {
      const chunk = await this.next()
      if (!chunk) break
      chunks.push(chunk)
    }
    const head = chunks.length === 1 ? chunks[0] : Buffer.concat(chunks)
    this.giveBack(head)
    return head
  }

  close(): void {
    this.#stream.destroy()
  }

  async *#raw(): AsyncGenerator<Buffer> {
    for await (const chunk of this.#stream) {
      this.takenBytes += chunk.length
      yield chunk
    }
  }

  async *#unpacked(): AsyncGenerator<Buffer> {
    const raw = this.#raw()
    const { value: first } = await raw.next()
    if (!first) return
    const all = (async function* () {
      yield first
      yield* raw
    })()
    // No text starts with this control character, so one byte tells, however a pipe cuts its chunks.
    this.isGzip = first[0] === 0x1f
    if (!this.isGzip) return yield* all
    const { createGunzip } = await import('node:zlib')
    // A failure destroys the last stream with its error, which the loop over it then throws.
    yield* pipeline(all, createGunzip({ chunkSize: CHUNK_BYTES }), () => {})
  }
}
