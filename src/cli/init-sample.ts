import type { Logger } from 'pino'
import { createFormat, type FormatOptions, guessFormat, type SchemaSource } from '../../connectors/formats/index.ts'
import type { Change } from '../changelog/change.ts'
import { ABSENT, describePosition, keyOf, type Message } from '../changelog/message.ts'
import { parseRowObject, type RowObject, stringifyValue } from '../changelog/values.ts'
import { Decoder } from '../pipeline/decode.ts'
import { readSource } from '../pipeline/read-source.ts'
import type { Source } from '../pipeline/source.ts'
import { UpsinkError } from '../support/errors.ts'

const MOST_SAMPLE_BYTES = 64 * 2 ** 20
/** Enough to outvote heartbeats and a few bad messages. */
const MESSAGES_TO_GUESS_BY = 500
const AVRO_FORMATS = ['debezium-avro', 'upsert-avro', 'debezium-flat-avro']

export interface SampledChange extends Pick<Change, 'op' | 'table' | 'message'> {
  readonly row: RowObject
}

/** What one format makes of the messages. */
export interface Sample {
  readonly options: FormatOptions
  /** Those that carry a row of a table. */
  readonly changes: readonly SampledChange[]
  /** Each with its position. */
  readonly faults: readonly string[]
}

export interface SampleContext {
  readonly log: Logger
  readonly schemas: SchemaSource
}

export async function takeMessages(source: Source, most: number): Promise<Message[]> {
  const messages: Message[] = []
  let sizeBytes = 0
  for await (const batch of readSource(source)) {
    for (const message of batch) {
      sizeBytes += message.valueEnd - message.valueStart
      if (messages.push(message) === most || sizeBytes > MOST_SAMPLE_BYTES) return messages
    }
  }
  return messages
}

/** Reads the messages in the given format, or else in that of the likely ones which refuses the fewest. */
export async function readSample(
  messages: readonly Message[],
  given: string | undefined,
  context: SampleContext,
): Promise<Sample> {
  let best: Sample | undefined
  for (const format of given === undefined ? likelyFormats(messages) : [given]) {
    const plain = await decodeAll(messages, { format }, context)
    const keyOptions = plainKeyOptions(plain)
    const sample = keyOptions ? await decodeAll(messages, { format, ...keyOptions }, context) : plain
    if (sample.changes.length > 0 ? !best?.changes.length || sample.faults.length < best.faults.length : !best)
      best = sample
  }
  if (!best) throw new UpsinkError('BAD_DATA', 'The messages are in no format that upsink knows: see docs/formats.md.')
  if (best.changes.length > 0) return best
  const cause = best.faults.length > 0 ? `: ${best.faults[0]}` : ', only heartbeats, tombstones or changes of schema'
  throw new UpsinkError('BAD_DATA', `Read as ${best.options.format}, the messages have no rows${cause}.`)
}

/** The one that most messages seem to be in comes first. */
function likelyFormats(messages: readonly Message[]): string[] {
  const votes = new Map<string, number>()
  for (const message of messages.filter(({ valueStart }) => valueStart !== ABSENT).slice(0, MESSAGES_TO_GUESS_BY)) {
    const guess = guessFormat(message)
    for (const format of guess?.endsWith('avro') ? AVRO_FORMATS : guess ? [guess] : [])
      votes.set(format, (votes.get(format) ?? 0) + 1)
  }
  return [...votes].sort(([, a], [, b]) => b - a).map(([format]) => format)
}

async function decodeAll(
  messages: readonly Message[],
  options: FormatOptions,
  context: SampleContext,
): Promise<Sample> {
  const format = await createFormat(options, context)
  await format.prepare?.(messages, new AbortController().signal)
  const decoder = new Decoder(format, messages)
  const changes: SampledChange[] = []
  const faults: string[] = []
  for (const [i, message] of messages.entries()) {
    const fault = decoder.seek(i)
    if (fault !== undefined) faults.push(`${describePosition(message.origin, message.offset)}: ${fault}`)
    for (const { op, table, row } of decoder.changes.slice(decoder.from, decoder.to)) {
      if (row && op !== 'tombstone')
        changes.push({ op, table, message, row: parseRowObject(row.bytes, row.start, row.end) })
    }
  }
  return { options, changes, faults }
}

/** Where keys are plain values, the column that holds that value in every row. */
function plainKeyOptions({ options, changes }: Sample): Omit<FormatOptions, 'format'> | undefined {
  const keyed = changes.filter(({ message }) => keyOf(message))
  if (!/^(?:debezium|upsert)/.test(options.format) || keyed.length === 0 || keyed.some(({ table }) => table.key))
    return undefined
  const holdsKey = (column: string): boolean =>
    keyed.every(({ row, message }) => [row[column], stringifyValue(row[column])].includes(String(keyOf(message))))
  const column = Object.keys(keyed[0].row).find(holdsKey)
  if (column === undefined) return undefined
  const isText = keyed.every(({ row }) => typeof row[column] === 'string')
  return { 'key-column': column, ...(isText && { types: { [column]: 'string' } }) }
}
