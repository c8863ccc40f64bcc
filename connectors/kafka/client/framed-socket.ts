import { connect, isIP, type Socket } from 'node:net'
import { type ConnectionOptions, connect as connectTls } from 'node:tls'

const SIZE_BYTES = 4
const LARGEST_FRAME_BYTES = 256 * 2 ** 20
const KEEP_ALIVE_MS = 60_000

/** Shared, since each read is taken before the next begins. */
const scratch = Buffer.allocUnsafeSlow(16 * 2 ** 10)

/** Cuts a stream into frames that each follow their 32-bit size. Large ones are read straight into their own buffer. */
export class FrameReader {
  readonly #onFrame: (frame: Buffer) => void
  readonly #size = Buffer.alloc(SIZE_BYTES)
  #filling = this.#size
  #filled = 0

  constructor(onFrame: (frame: Buffer) => void) {
    this.#onFrame = onFrame
  }

  /** Where the next read must go. */
  space(): Buffer {
    return this.#readsInPlace() ? this.#filling.subarray(this.#filled) : scratch
  }

  /** Takes what was read into `space`. */
  take(count: number): void {
    if (this.#readsInPlace()) {
      this.#advance(count)
      return
    }
    for (let at = 0; at < count; ) {
      const copied = scratch.copy(this.#filling, this.#filled, at, count)
      at += copied
      this.#advance(copied)
    }
  }

  #readsInPlace(): boolean {
    return this.#filling.length - this.#filled > scratch.length
  }

  #advance(count: number): void {
    this.#filled += count
    const full = this.#filling
    if (this.#filled < full.length) return
    this.#filled = 0
    if (full !== this.#size) {
      this.#filling = this.#size
      this.#onFrame(full)
      return
    }
    const size = full.readInt32BE(0)
    if (size < SIZE_BYTES || size > LARGEST_FRAME_BYTES) {
      throw new Error("its answer is not Kafka's protocol: check the port, and whether it wants tls")
    }
    this.#filling = Buffer.allocUnsafe(size)
  }
}

export interface Address {
  readonly host: string
  readonly port: number
}

export function connectFramed(
  { host, port }: Address,
  tls: ConnectionOptions | undefined,
  onConnect: () => void,
  onFrame: (frame: Buffer) => void,
): Socket {
  const frames = new FrameReader(onFrame)
  const callback = (count: number): boolean => {
    try {
      if (!socket.destroyed) frames.take(count)
    } catch (error) {
      socket.destroy(error as Error)
    }
    return true
  }
  const options = { host, port, onread: { buffer: () => frames.space(), callback } }
  const socket = tls
    ? connectTls({ ...options, servername: isIP(host) ? undefined : host, ...tls }, onConnect)
    : connect(options, onConnect)
  return socket.setNoDelay(true).setKeepAlive(true, KEEP_ALIVE_MS)
}
