import { stringifyValue } from '../changelog/values.ts'
import { UpsinkError } from '../support/errors.ts'
import type { Link } from './link.ts'
import { MOST_KEYS_AT_ONCE, MOST_READ_BYTES } from './protocol.ts'

const REFUSED = 0x21
const NULL = Buffer.from('null')

interface Wanted {
  readonly key: unknown
  resolve(json: Buffer | undefined): void
  reject(error: unknown): void
}

/** Sends the gets of one turn of the event loop in one request. */
export class KeyBatcher {
  readonly #link: Link
  readonly #name: string
  #wanted: Wanted[] = []
  #wantedBytes = 0

  constructor(link: Link, name: string) {
    this.#link = link
    this.#name = name
  }

  /** The value as JSON. */
  get(key: unknown): Promise<Buffer | undefined> {
    return new Promise((resolve, reject) => {
      // A character takes three bytes at most.
      const sizeBytes = 3 * stringifyValue(key).length + 1
      if (this.#wanted.length >= MOST_KEYS_AT_ONCE || this.#wantedBytes + sizeBytes > MOST_READ_BYTES / 2) this.#send()
      this.#wantedBytes += sizeBytes
      if (this.#wanted.push({ key, resolve, reject }) === 1) process.nextTick(() => this.#send())
    })
  }

  #send(): void {
    const wanted = this.#wanted
    if (wanted.length === 0) return
    this.#wanted = []
    this.#wantedBytes = 0
    this.#link
      .readAll(this.#name, { read: 'get', keys: wanted.map(({ key }) => key) })
      .then((lines) => {
        for (const [i, { resolve, reject }] of wanted.entries()) {
          if (lines[i][0] === REFUSED) reject(new UpsinkError('CONFIG', JSON.parse(lines[i].toString('utf8', 1))))
          else resolve(lines[i].equals(NULL) ? undefined : lines[i])
        }
      })
      .catch((error: unknown) => {
        for (const { reject } of wanted) reject(error)
      })
  }
}
