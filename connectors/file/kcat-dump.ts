import { JsonReader, OTHER_FIELD, Vocabulary } from '../../src/changelog/json-reader.ts'
import { BACKSLASH, OPEN_OBJECT, QUOTE } from '../../src/changelog/json-scanner.ts'
import { unescapeJson } from '../../src/changelog/json-strings.ts'
import { ABSENT, type Header } from '../../src/changelog/message.ts'
import { ByteWriter } from '../../src/support/bytes.ts'
import { hasCode } from '../../src/support/errors.ts'
import type { FileMessage, Partitions } from './file-message.ts'

const FIELDS = new Vocabulary([
  'topic',
  'partition',
  'offset',
  'tstype',
  'ts',
  'broker',
  'headers',
  'key',
  'payload',
  'key_schema_id',
  'value_schema_id',
  'key_error',
  'payload_error',
])
const MOST_HEADERS = 100_000
const BLOCK_BYTES = 256 * 1024

/** Reads the lines that `kcat -J` prints. Keys and payloads may hold any bytes, since kcat escapes only ASCII. */
export class KcatDump {
  readonly #json = new JsonReader()
  readonly #partitions: Partitions
  #block = new ByteWriter()

  constructor(partitions: Partitions) {
    this.#partitions = partitions
  }

  /** Turns the line into the message that it describes. Leaves it alone, and says so, if it is anything else. */
  unpack(line: FileMessage): boolean {
    if (this.#block.length > BLOCK_BYTES * 0.9) this.#block = new ByteWriter(BLOCK_BYTES)
    try {
      return this.#unpack(line)
    } catch (error) {
      if (hasCode(error, 'BAD_DATA')) return false
      throw error
    }
  }

  #unpack(line: FileMessage): boolean {
    const json = this.#json.reset(line.bytes, line.valueStart, line.valueEnd)
    let topic: string | undefined
    let partition = -1
    let offset = -1
    let key = [ABSENT, ABSENT]
    let payload: number[] | undefined
    let headers: Header[] = []
    let isUnusual = false
    let hasBroker = false
    json.enterObject()
    for (let field = json.nextField(FIELDS); field; field = json.nextField(FIELDS)) {
      // What kcat could not decode it prints as null, which must not pass for a tombstone.
      if (field === 'key_error' || field === 'payload_error') return false
      if (field === 'topic') topic = json.readString()
      else if (field === 'partition') partition = json.readNumber()
      else if (field === 'offset') offset = json.readNumber()
      else if (field === 'headers') headers = this.#readHeaders()
      else if (field === 'key' || field === 'payload') {
        isUnusual ||= json.peek() === OPEN_OBJECT
        if (field === 'key') key = this.#copyValue()
        else payload = this.#copyValue()
      } else {
        isUnusual ||= field === OTHER_FIELD
        hasBroker ||= field === 'broker'
        json.skipValue()
      }
    }
    json.finish()
    // A table may well have a `payload` object, or other columns, beside a topic and an offset, but hardly a broker too.
    if (topic === undefined || !payload || !isIndex(partition) || !isIndex(offset) || (isUnusual && !hasBroker)) {
      return false
    }
    line.origin = this.#partitions.get(topic, partition)
    line.offset = offset
    line.bytes = this.#block.bytes
    line.keyStart = key[0]
    line.keyEnd = key[1]
    line.valueStart = payload[0]
    line.valueEnd = payload[1]
    line.headerList = headers
    return true
  }

  /** Names and values in turn, or an object, by kcat's version. */
  #readHeaders(): Header[] {
    const json = this.#json
    const headers: Header[] = []
    const readValue = (): Buffer | null => {
      if (headers.length === MOST_HEADERS) throw json.unexpected(`no more than ${MOST_HEADERS} headers`)
      const [start, end] = this.#copyValue()
      return start === ABSENT ? null : this.#block.bytes.subarray(start, end)
    }
    if (json.takeNull()) return headers
    if (json.peek() === OPEN_OBJECT) {
      json.enterObject()
      for (let name = json.nextName(); name !== undefined; name = json.nextName()) headers.push([name, readValue()])
      return headers
    }
    for (json.enterArray(); json.nextItem(); ) {
      const name = json.readString()
      if (!json.nextItem()) throw json.unexpected("a header's value")
      headers.push([name, readValue()])
    }
    return headers
  }

  /** Copies the bytes that the next value stands for into the block, and gives their range. */
  #copyValue(): number[] {
    const json = this.#json
    if (json.takeNull()) return [ABSENT, ABSENT]
    const start = this.#block.length
    const from = json.at
    if (json.peek() === OPEN_OBJECT) {
      json.skipValue()
      this.#block.range(json.view, from, json.at)
      return [start, this.#block.length]
    }
    if (json.peek() !== QUOTE) throw json.unexpected('a string')
    const { bytes, end } = json
    let close = from + 1
    while (close < end && bytes[close] !== QUOTE) close += bytes[close] === BACKSLASH ? 2 : 1
    if (close >= end) throw json.unexpected('a whole string')
    json.at = close + 1
    this.#block.buffer(unescapeJson(json.view, from + 1, close).written())
    return [start, this.#block.length]
  }
}

function isIndex(value: number): boolean {
  return Number.isSafeInteger(value) && value >= 0
}
