/** An ordered run of messages: a Kafka partition, or a file. A source uses one object for each. */
export interface Partition {
  /** A file's path stands in for the topic. */
  readonly topic: string
  /** -1 for a file of plain lines, whose offsets are line numbers. */
  readonly partition: number
}

export type Header = readonly [name: string, value: Buffer | null]

/** The start of a key that is absent, and of a tombstone's value. */
export const ABSENT = -1

/** One message, as ranges of a buffer that it shares with its neighbours and that nobody changes. */
export interface Message {
  readonly origin: Partition
  readonly offset: number
  readonly bytes: Buffer
  readonly keyStart: number
  readonly keyEnd: number
  readonly valueStart: number
  readonly valueEnd: number
  /** Why the source itself could not read this message, which then follows `on-error`. */
  readonly fault: string | undefined
  /** The file and line of a message from a dump, whose origin is the topic that it was dumped from. */
  readonly foundAt?: string | undefined
  /** Built on each call, so ask only where a header can matter. */
  headers(): readonly Header[]
}

export function keyOf({ bytes, keyStart, keyEnd }: Message): Buffer | undefined {
  return keyStart === ABSENT ? undefined : bytes.subarray(keyStart, keyEnd)
}

export function payloadOf({ bytes, valueStart, valueEnd }: Message): Buffer | undefined {
  return valueStart === ABSENT ? undefined : bytes.subarray(valueStart, valueEnd)
}

export function describePosition({ topic, partition }: Partition, offset: number): string {
  return partition < 0 ? `${topic}:${offset}` : `${topic}:${partition}:${offset}`
}
