import type { Change } from '../../changelog/change.ts'
import type { Format } from '../../changelog/format.ts'
import { ABSENT, type Header, type Message } from '../../changelog/message.ts'
import { type ChangePacker, type CopiedMessage, NOT_PACKED, Words } from './packed-changes.ts'

/** What lies past any of these limits is left to the main thread. Pages that are never touched cost nothing. */
const MOST_MESSAGES = 32 * 1024
const INPUT_BYTES = 2 * 2 ** 20
const OUTPUT_BYTES = 8 * 2 ** 20
/** Output is handed over so many messages at a time, since each look at the other thread may wait for its core's cache. */
const STRIDE_MESSAGES = 128
const MOST_STRIDES = MOST_MESSAGES / STRIDE_MESSAGES

// The words that both threads watch.
const COUNT = 0
const INPUT_LENGTH = 1
/** How many messages have their output. */
const DONE = 2
/** Set by the main thread once it has no use for more. */
const IS_DROPPED = 3
/** Set until the other thread has let go. */
const IS_BUSY = 4
const CONTROL_WORDS = 16
/** A message's key and value in the input, and its shift. */
const RANGE_WORDS = 5
const RANGES_AT = 4 * CONTROL_WORDS
const STARTS_AT = RANGES_AT + 4 * RANGE_WORDS * MOST_MESSAGES
const STRIDE_ENDS_AT = STARTS_AT + 4 * MOST_MESSAGES
const INPUT_AT = STRIDE_ENDS_AT + 4 * MOST_STRIDES
const OUTPUT_AT = INPUT_AT + INPUT_BYTES

const NO_HEADERS: readonly Header[] = []
const NOWHERE = { topic: '', partition: -1 }

/** `copy` and `set` take shared memory a byte at a time, at a tenth of this speed. */
function copyShared(from: Buffer, to: Buffer, at: number): void {
  if (from.length > 0) to.fill(from, at, at + from.length)
}

function copyOf(shared: Buffer, start: number, end: number): Buffer {
  const copy = Buffer.allocUnsafeSlow(end - start)
  copyShared(shared.subarray(start, end), copy, 0)
  return copy
}

/** Where a message's first byte is. */
function startOf({ keyStart, valueStart }: Message): number {
  return keyStart === ABSENT || (valueStart !== ABSENT && valueStart < keyStart) ? valueStart : keyStart
}

/** Only a message's key and value cross over. Whoever asks for more is noted, for the main thread to check. */
class BareMessage implements CopiedMessage {
  readonly origin = NOWHERE
  readonly offset = 0
  readonly fault = undefined
  readonly bytes: Buffer
  readonly keyStart: number
  readonly keyEnd: number
  readonly valueStart: number
  readonly valueEnd: number
  readonly shift: number
  isAskedForHeaders = false

  constructor(bytes: Buffer, ranges: Int32Array, at: number) {
    this.bytes = bytes
    this.keyStart = ranges[at]
    this.keyEnd = ranges[at + 1]
    this.valueStart = ranges[at + 2]
    this.valueEnd = ranges[at + 3]
    this.shift = ranges[at + 4]
  }

  headers(): readonly Header[] {
    this.isAskedForHeaders = true
    return NO_HEADERS
  }
}

/**
 * Memory that two threads share, which takes one batch to the decoding thread and its changes back. Transferring buffers
 * would be simpler, but once any has been detached V8 checks for that at each read of every other.
 */
export class Tray {
  readonly memory: SharedArrayBuffer
  readonly #control: Int32Array
  readonly #ranges: Int32Array
  /** The word at which each message's output starts, in its stride's. */
  readonly #starts: Int32Array
  /** The byte at which each stride's output ends. */
  readonly #strideEnds: Int32Array
  readonly #input: Buffer
  readonly #output: Buffer
  #knownDone = 0
  #copied: { readonly stride: number; readonly output: Words } | undefined

  constructor(memory = new SharedArrayBuffer(OUTPUT_AT + OUTPUT_BYTES)) {
    this.memory = memory
    this.#control = new Int32Array(memory, 0, CONTROL_WORDS)
    this.#ranges = new Int32Array(memory, RANGES_AT, RANGE_WORDS * MOST_MESSAGES)
    this.#starts = new Int32Array(memory, STARTS_AT, MOST_MESSAGES)
    this.#strideEnds = new Int32Array(memory, STRIDE_ENDS_AT, MOST_STRIDES)
    this.#input = Buffer.from(memory, INPUT_AT, INPUT_BYTES)
    this.#output = Buffer.from(memory, OUTPUT_AT)
  }

  /** Whether both threads are done with its last batch. */
  get isFree(): boolean {
    return Atomics.load(this.#control, IS_BUSY) === 0 && Atomics.load(this.#control, IS_DROPPED) === 1
  }

  /** On the main thread. Neighbours in one buffer are copied in one piece. */
  load(messages: readonly Message[]): void {
    const ranges = this.#ranges
    const most = Math.min(messages.length, MOST_MESSAGES)
    let count = 0
    let length = 0
    for (let first = -1; first < count && count < most; ) {
      first = count
      const { bytes } = messages[first]
      const start = Math.max(0, startOf(messages[first]))
      const shift = length - start
      let end = start
      for (; count < most; count++) {
        const message = messages[count]
        const { keyStart, keyEnd, valueStart, valueEnd } = message
        const ownEnd = Math.max(keyEnd, valueEnd)
        if (message.bytes !== bytes || ownEnd + shift > INPUT_BYTES) break
        if (ownEnd !== ABSENT && startOf(message) < start) break
        if (ownEnd > end) end = ownEnd
        const at = RANGE_WORDS * count
        ranges[at] = keyStart === ABSENT ? ABSENT : keyStart + shift
        ranges[at + 1] = keyStart === ABSENT ? ABSENT : keyEnd + shift
        ranges[at + 2] = valueStart === ABSENT ? ABSENT : valueStart + shift
        ranges[at + 3] = valueStart === ABSENT ? ABSENT : valueEnd + shift
        ranges[at + 4] = -shift
      }
      copyShared(bytes.subarray(start, end), this.#input, length)
      length += end - start
    }
    this.#knownDone = 0
    this.#copied = undefined
    this.#control.set([count, length, 0, 0, 1])
  }

  /** On the main thread: whether the other one has got past this message. */
  isReady(index: number): boolean {
    if (index >= this.#knownDone) this.#knownDone = Atomics.load(this.#control, DONE)
    return index < this.#knownDone
  }

  /** Where a message that is ready starts in `outputOf` it, or NOT_PACKED. */
  startOf(index: number): number {
    return this.#starts[index]
  }

  /** A copy of the output of a ready message's stride, for rows to keep. Taken whole, it crosses between cores sooner. */
  outputOf(index: number): Words {
    const stride = (index / STRIDE_MESSAGES) | 0
    if (this.#copied?.stride !== stride) {
      const output = new Words(copyOf(this.#output, this.#strideStart(stride), this.#strideEnds[stride]))
      this.#copied = { stride, output }
    }
    return this.#copied.output
  }

  #strideStart(stride: number): number {
    return stride === 0 ? 0 : this.#strideEnds[stride - 1]
  }

  /** On the main thread, which must not read the tray afterwards. */
  drop(): void {
    Atomics.store(this.#control, IS_DROPPED, 1)
  }

  /** On the decoding thread. A message that fails in any way is left for the main thread to fail at. */
  async decode(format: Format, packer: ChangePacker, signal: AbortSignal): Promise<void> {
    try {
      if (Atomics.load(this.#control, IS_DROPPED) === 1) return
      // A format may keep parts of a message, and counts on those never changing.
      const bytes = copyOf(this.#input, 0, this.#control[INPUT_LENGTH])
      const messages: BareMessage[] = []
      for (let i = 0; i < this.#control[COUNT]; i++)
        messages.push(new BareMessage(bytes, this.#ranges, RANGE_WORDS * i))
      await format.prepare?.(messages, signal)
      for (let done = 0; done < messages.length && Atomics.load(this.#control, IS_DROPPED) === 0; ) {
        const end = Math.min(done + STRIDE_MESSAGES, messages.length)
        this.#decodeStride(format, packer, messages, done, end)
        done = Atomics.store(this.#control, DONE, end)
      }
    } finally {
      Atomics.store(this.#control, IS_BUSY, 0)
    }
  }

  #decodeStride(format: Format, packer: ChangePacker, messages: BareMessage[], from: number, to: number): void {
    const stride = from / STRIDE_MESSAGES
    const start = this.#strideStart(stride)
    const output = new Words(this.#output.subarray(start))
    let at = 0
    for (let i = from; i < to; i++) {
      const message = messages[i]
      const changes: Change[] = []
      let end = NOT_PACKED
      try {
        format.decode(message, changes)
        end = packer.pack(changes, message, output, at)
      } catch {}
      this.#starts[i] = end === NOT_PACKED ? NOT_PACKED : at
      if (end !== NOT_PACKED) at = end
    }
    this.#strideEnds[stride] = start + 4 * at
  }
}
