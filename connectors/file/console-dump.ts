import { isJson } from '../../src/changelog/json-reader.ts'
import { OPEN_OBJECT } from '../../src/changelog/json-scanner.ts'
import { ABSENT, type Header } from '../../src/changelog/message.ts'
import { type FileMessage, isNullWord, type Partitions } from './file-message.ts'

const TAB = 0x09
const LABEL = /^(?:(CreateTime|LogAppendTime|Partition|Offset|Delivery|Epoch):(-?\d+|NOT_PRESENT)|NO_TIMESTAMP)$/
const LONGEST_LABEL = 40
const HEADER_NAME = /^[\w.-]+:/
/** Nothing is escaped, so a comma starts a header only before a bare name, which JSON never has. */
const NEXT_HEADER = /,(?=[\w.-]+:)/

/**
 * Reads the lines that `kafka-console-consumer` prints. Each of its `print.*` properties adds a field, and tabs part
 * them: timestamp, partition, offset, delivery, epoch, headers, key, value.
 */
export class ConsoleDump {
  readonly #partitions: Partitions

  constructor(partitions: Partitions) {
    this.#partitions = partitions
  }

  /** Turns the line into the message that it describes. Leaves it alone, and says so, if it is anything else. */
  unpack(line: FileMessage): boolean {
    const bytes = line.bytes.subarray(line.valueStart, line.valueEnd)
    const labels = new Map<string, number>()
    let headers: string | undefined
    let key: [start: number, end: number] | undefined
    let start = 0
    for (let tab = bytes.indexOf(TAB); tab >= 0 && !key; tab = bytes.indexOf(TAB, start)) {
      const isObject = bytes[start] === OPEN_OBJECT
      // A tab may also be white space inside the value.
      if (isObject && !isJson(bytes, start, tab)) break
      const text = isObject ? '' : bytes.toString('utf8', start, tab)
      const label = text.length <= LONGEST_LABEL ? LABEL.exec(text) : null
      if (label) labels.set(label[1], Number(label[2]))
      else if (headers === undefined && (text === 'NO_HEADERS' || HEADER_NAME.test(text))) headers = text
      else key = [start, tab]
      start = tab + 1
    }
    const isTombstone = isNullWord(bytes, start, bytes.length)
    if (start === 0 || !(isTombstone || bytes[start] === OPEN_OBJECT)) return false

    if (key && !isNullWord(bytes, ...key)) {
      line.keyStart = line.valueStart + key[0]
      line.keyEnd = line.valueStart + key[1]
    }
    line.valueStart = isTombstone ? ABSENT : line.valueStart + start
    if (isTombstone) line.valueEnd = ABSENT
    if (headers && headers !== 'NO_HEADERS') line.headerList = headers.split(NEXT_HEADER).map(parseHeader)
    const partition = labels.get('Partition')
    if (partition !== undefined && partition >= 0) {
      line.origin = this.#partitions.get(line.file.topic, partition)
      const offset = labels.get('Offset')
      if (offset !== undefined && offset >= 0) line.offset = offset
    }
    return true
  }
}

function parseHeader(text: string): Header {
  const colon = text.indexOf(':')
  const value = text.slice(colon + 1)
  return [text.slice(0, colon), value === 'null' ? null : Buffer.from(value)]
}
