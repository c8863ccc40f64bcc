import avro from 'avsc'
import { avroSchema, connectRowSchema, connectSchema, envelope, onTheWire } from './debezium.ts'
import type { Kind, Row, Shape } from './shapes.ts'
import type { Event } from './workloads.ts'

export interface Writer {
  value(event: Event, serial: number): string | Buffer
  /** Of the upstream key. The default is JSON. */
  key?(key: Row): Buffer
  /** The row as upsink's table then holds it. */
  stored?(row: Row): Row
  /** For the registry, from id 1 on. */
  readonly schemas?: readonly unknown[]
}

export interface Spelling {
  /** upsink's name for it, and Flink's. */
  readonly format: string
  readonly jobs: readonly string[]
  /** Whether decimals and times travel in Connect's encoding, which Flink reads but does not decode. */
  readonly hasSchema?: boolean
  /** For Avro: the spelling of the same messages in JSON. */
  readonly asJson?: 'debezium' | 'envelope'
  writer(shape: Shape): Writer
}

const ALL_JOBS = ['file', 'kafka', 'postgres', 'restart']
const MYSQL_TYPES: Record<Kind, [mysql: string, jdbc: number]> = {
  long: ['bigint(20)', -5],
  string: ['varchar(255)', 12],
  decimal: ['decimal(12,2)', 3],
  date: ['date', 91],
  timestamp: ['datetime(6)', 93],
  nested: ['json', 12],
}
const ORDERS = { database: 'shop', table: 'orders' }

const mapValues = (row: Row, map: (value: unknown) => unknown): Row =>
  Object.fromEntries(Object.entries(row).map(([name, value]) => [name, map(value)]))

const asStrings = (row: Row): Row =>
  mapValues(row, (value) => (value === null || typeof value === 'string' ? value : JSON.stringify(value)))

const changedColumns = (before: Row, after: Row): Row =>
  Object.fromEntries(Object.entries(before).filter(([name, value]) => value !== after[name]))

const bare = ({ before, after, op }: Event): Row => ({ before, after, op })

function canalWriter({ key, columns }: Shape): Writer {
  const [mysqlType, sqlType] = [0, 1].map((i) =>
    Object.fromEntries(columns.map(({ name, kind }) => [name, MYSQL_TYPES[kind][i]])),
  )
  return {
    stored: asStrings,
    value({ op, before, after }, id) {
      const es = 1_700_000_000_000 + 1000 * (id >> 14)
      const data = [asStrings(after ?? (before as Row))]
      const old = before && after && [asStrings(changedColumns(before, after))]
      const type = { c: 'INSERT', u: 'UPDATE', d: 'DELETE' }[op]
      const facts = { es, id, isDdl: false, mysqlType, old, pkNames: key, sql: '', sqlType }
      return JSON.stringify({ data, ...ORDERS, ...facts, ts: es + 40, type })
    },
  }
}

function maxwellValue({ op, before, after }: Event, serial: number): string {
  const type = { c: 'insert', u: 'update', d: 'delete' }[op]
  const old = before && after ? changedColumns(before, after) : undefined
  const ts = 1_700_000_000 + (serial >> 14)
  return JSON.stringify({ ...ORDERS, type, ts, xid: serial, commit: true, data: after ?? before, old })
}

function wrappedWriter(shape: Shape): Writer {
  const schema = JSON.stringify(connectSchema(shape, true))
  const image = (row: Row): Row => onTheWire(shape, row, 'base64')
  return {
    value: (event, serial) => `{"schema":${schema},"payload":${JSON.stringify(envelope(event, serial, image))}}`,
  }
}

function avroWriter(shape: Shape, hasSource: boolean): Writer {
  const keySchema = connectRowSchema('Key', { columns: shape.columns.filter(({ name }) => name === 'src') })
  const schemas = [keySchema, connectSchema(shape, hasSource)].map((schema) => avroSchema(schema))
  const [key, value] = schemas.map((schema, index) => {
    const type = avro.Type.forSchema(schema as avro.Schema)
    return (record: Row) => Buffer.concat([Buffer.from([0, 0, 0, 0, index + 1]), type.toBuffer(record)])
  })
  const image = (row: Row): Row => onTheWire(shape, row, 'bytes')
  return { schemas, key, value: (event, serial) => value(envelope(event, serial, image)) }
}

const spellings = {
  debezium: {
    format: 'debezium-json',
    jobs: ALL_JOBS,
    writer: () => ({ value: (event) => JSON.stringify(bare(event)) }),
  },
  envelope: {
    format: 'debezium-json',
    jobs: ALL_JOBS,
    writer: () => ({ value: (event, serial) => JSON.stringify(envelope(event, serial)) }),
  },
  schema: { format: 'debezium-json', jobs: ['file'], hasSchema: true, writer: wrappedWriter },
  canal: { format: 'canal-json', jobs: ['file'], writer: canalWriter },
  maxwell: { format: 'maxwell-json', jobs: ['file'], writer: () => ({ value: maxwellValue }) },
  avro: { format: 'debezium-avro', jobs: ['kafka'], asJson: 'envelope', writer: (shape) => avroWriter(shape, true) },
  'bare-avro': {
    format: 'debezium-avro',
    jobs: ['kafka'],
    asJson: 'debezium',
    writer: (shape) => avroWriter(shape, false),
  },
} satisfies Record<string, Spelling>

export const SPELLINGS: Record<keyof typeof spellings, Spelling> = spellings
