import { ABSENT, type Header, type Message, type Partition } from '../../src/changelog/message.ts'

const NO_HEADERS: readonly Header[] = []

/** One line of a file. A dump's reader fills in what the line says of its key, headers and origin. */
export class FileMessage implements Message {
  origin: Partition
  offset: number
  bytes: Buffer
  keyStart = ABSENT
  keyEnd = ABSENT
  valueStart: number
  valueEnd: number
  fault: string | undefined = undefined
  headerList = NO_HEADERS
  readonly file: Partition
  readonly line: number

  constructor(file: Partition, line: number, bytes: Buffer, start: number, end: number) {
    this.origin = file
    this.offset = line
    this.bytes = bytes
    this.valueStart = start
    this.valueEnd = end
    this.file = file
    this.line = line
  }

  get foundAt(): string | undefined {
    return this.origin === this.file ? undefined : `${this.file.topic}:${this.line}`
  }

  headers(): readonly Header[] {
    return this.headerList
  }
}

/** Whether the file's path stands in for a topic that the message's line does not name. */
export function isFromFile({ origin, foundAt }: Message): boolean {
  return origin.partition < 0 || foundAt?.startsWith(`${origin.topic}:`) === true
}

/** A key and a value in one buffer, as a message has them. */
export function joinParts(
  key: Buffer | null,
  value: Buffer | null,
): Pick<Message, 'bytes' | 'keyStart' | 'keyEnd' | 'valueStart' | 'valueEnd'> {
  const bytes = Buffer.concat([key, value].filter((part) => part !== null))
  return {
    bytes,
    keyStart: key ? 0 : ABSENT,
    keyEnd: key ? key.length : ABSENT,
    valueStart: value ? bytes.length - value.length : ABSENT,
    valueEnd: value ? bytes.length : ABSENT,
  }
}

/** Dumps and plain files both write an absent key or value as this word. */
export function isNullWord(bytes: Buffer, start: number, end: number): boolean {
  return end - start === 4 && bytes.toString('latin1', start, end) === 'null'
}

/** One object for each partition that dumps name, whichever file they name it in. */
export class Partitions {
  readonly #byName = new Map<string, Partition>()

  get(topic: string, partition: number): Partition {
    const name = `${partition}:${topic}`
    let known = this.#byName.get(name)
    if (!known) {
      known = { topic, partition }
      this.#byName.set(name, known)
    }
    return known
  }
}
