// Avro beside JSON on the same rows, through the whole pipeline and into durable state, with no broker.

import avro from 'avsc'
import { createFormat } from '../../connectors/formats/index.ts'
import { Pipeline } from '../../src/pipeline/pipeline.ts'
import { avroSchema, connectRowSchema, onTheWire } from '../debezium.ts'
import { type Row, SHAPES, type Shape } from '../shapes.ts'
import { SPELLINGS, type Spelling, type Writer } from '../spellings.ts'
import { Changelog, type Event, WORKLOADS } from '../workloads.ts'
import type { Figure } from './figure.ts'
import { bestRates, Fetches, log, RATE_UNIT, rateOf, withTables } from './pipelines.ts'

const MESSAGES = 1_000_000

type Encoding = Pick<Spelling, 'format' | 'writer'>

const flatRow = ({ before, after }: Event): Row => ({ ...(after ?? before), __deleted: String(!after) })

function flatAvroWriter(shape: Shape): Writer {
  const keyColumns = shape.columns.filter(({ name }) => shape.key.includes(name))
  const valueColumns = [...shape.columns, { name: '__deleted', kind: 'string', value: () => null } as const]
  const schemas = [keyColumns, valueColumns].map((columns) => avroSchema(connectRowSchema('Row', { columns })))
  const [key, value] = schemas.map((schema, index) => {
    const type = avro.Type.forSchema(schema as avro.Schema)
    return (row: Row): Buffer => Buffer.concat([Buffer.of(0, 0, 0, 0, index + 1), type.toBuffer(row)])
  })
  return { schemas, key, value: (event) => value(onTheWire(shape, flatRow(event), 'bytes')) }
}

const FLAT_AVRO: Encoding = { format: 'debezium-flat-avro', writer: flatAvroWriter }
const FLAT_JSON: Encoding = {
  format: 'debezium-flat-json',
  writer: () => ({ value: (event) => JSON.stringify(flatRow(event)) }),
}
const { avro: AVRO, envelope: JSON_ENVELOPE } = SPELLINGS
/** With the share of the messages that each takes, which is less where they are large. */
const PAIRS: [name: string, avro: Encoding, json: Encoding, shape: keyof typeof SHAPES, share: number][] = [
  ['full envelope', AVRO, JSON_ENVELOPE, 'orders', 1],
  ['bare envelope', SPELLINGS['bare-avro'], SPELLINGS.debezium, 'orders', 1],
  ['flattened', FLAT_AVRO, FLAT_JSON, 'orders', 1],
  ['string keys', AVRO, JSON_ENVELOPE, 'string-key', 0.5],
  ['non-ASCII text', AVRO, JSON_ENVELOPE, 'non-ascii', 0.5],
  ['nested values', AVRO, JSON_ENVELOPE, 'nested', 0.5],
  ['sixty columns', AVRO, JSON_ENVELOPE, 'sixty-columns', 0.2],
  // Only with its schema does JSON carry the same types.
  ['decimals and times', AVRO, SPELLINGS.schema, 'typed', 0.2],
]

/** Writes the messages, and gives a function that times one run on them. */
function trialOf({ format, writer: writerOf }: Encoding, shape: Shape, messageCount: number): () => Promise<number> {
  const isFlat = format.includes('flat')
  const writer = writerOf(shape)
  const fetches = new Fetches()
  // Flattened messages have no old rows, so there the last write wins.
  const changelog = new Changelog({ ...WORKLOADS.cdc, ...(isFlat && { lateShare: 0 }) }, shape, 1)
  for (const event of changelog.events(messageCount)) {
    const row = event.after ?? event.before ?? {}
    const key = Object.fromEntries((isFlat ? shape.key : ['src']).map((column) => [column, row[column]]))
    fetches.add(writer.key?.(key) ?? Buffer.from(JSON.stringify(key)), Buffer.from(writer.value(event, fetches.count)))
  }
  const rowCount = [...changelog.table()].length
  const schemas = { schemaTexts: async (id: number) => [JSON.stringify(writer.schemas?.[id - 1])] }
  return (): Promise<number> =>
    withTables([{ key: shape.key, match: isFlat ? 'key' : 'row' }], async ([table]) => {
      const pipeline = new Pipeline(table, fetches.source(), await createFormat({ format }, { log, schemas }))
      pipeline.badMessage$.subscribe((error) => error && pipeline.stop(error))
      const rate = await rateOf(fetches.count, () => pipeline.run())
      if (table.counters.value.liveRows !== rowCount) throw new Error(`${format} gave a wrong table`)
      return rate
    })
}

export async function run({ scale }: { scale: number }): Promise<Figure[]> {
  const figures: Figure[] = []
  for (const [name, ours, theirs, shape, share] of PAIRS) {
    const trials = [ours, theirs].map((encoding) => trialOf(encoding, SHAPES[shape], MESSAGES * scale * share))
    const [value, asJson] = await bestRates(...trials)
    figures.push({ name: `Avro, ${name}`, value, unit: RATE_UNIT, peer: { name: 'JSON', value: asJson } })
  }
  return figures
}
