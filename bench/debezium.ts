// Debezium's Postgres connector's messages, as JSON and as Avro.

import type { Kind, Row, Shape } from './shapes.ts'
import type { Event } from './workloads.ts'

type Schema = Record<string, unknown>

const DECIMAL = { name: 'org.apache.kafka.connect.data.Decimal', parameters: { scale: '2' } }
const field = (name: string, schema: Schema): Schema => ({ optional: true, ...schema, field: name })
const struct = (name: string, fields: Schema[]): Schema => ({ type: 'struct', fields, name })
const [STRING, LONG] = [{ type: 'string' }, { type: 'int64' }]

const CONNECT_TYPES: Record<Kind, Schema> = {
  long: LONG,
  string: STRING,
  decimal: { type: 'bytes', version: 1, ...DECIMAL },
  date: { type: 'int32', name: 'io.debezium.time.Date', version: 1 },
  timestamp: { type: 'int64', name: 'io.debezium.time.MicroTimestamp', version: 1 },
  nested: struct('Shipment', [
    field('address', struct('Address', [field('street', STRING), field('zip', LONG)])),
    field('tags', { type: 'array', items: STRING }),
  ]),
}

export function envelope({ op, before, after }: Event, serial: number, image = (row: Row): Row => row): Row {
  const timeMs = 1_700_000_000_000 + (serial >> 4)
  const lsn = 30_000_000 + 200 * serial
  const source = {
    ...{ version: '3.7.1.Final', connector: 'postgresql', name: 'shop', ts_ms: timeMs, snapshot: 'false', db: 'shop' },
    ...{ sequence: `["${lsn - 200}","${lsn}"]`, ts_us: 1000 * timeMs, schema: 'public', table: 'orders' },
    ...{ txId: 800 + (serial >> 2), lsn, xmin: null },
  }
  const images = { before: before && image(before), after: after && image(after) }
  return { ...images, source, transaction: null, op, ts_ms: timeMs + 40, ts_us: 1000 * (timeMs + 40) }
}

export function connectRowSchema(name: string, { columns }: Pick<Shape, 'columns'>): Schema {
  return struct(
    name,
    columns.map((column) => field(column.name, CONNECT_TYPES[column.kind])),
  )
}

export function connectSchema(shape: Shape, hasSource: boolean): Schema {
  const images = ['before', 'after'].map((image) => field(image, connectRowSchema('shop.public.orders.Value', shape)))
  const op = field('op', { ...STRING, optional: false })
  if (!hasSource) return struct('shop.public.orders.Envelope', [...images, op])
  const sample = envelope({ id: 0, op: 'c', before: null, after: null }, 0).source as Row
  const source = Object.entries(sample).map(([name, value]) => field(name, typeof value === 'string' ? STRING : LONG))
  return struct('shop.public.orders.Envelope', [
    ...images,
    field('source', struct('io.debezium.connector.postgresql.Source', source)),
    field('transaction', struct('event.block', [field('id', STRING), field('total_order', LONG)])),
    op,
    field('ts_ms', LONG),
    field('ts_us', LONG),
  ])
}

/** The row with its decimals, dates and timestamps as they travel under a schema. */
export function onTheWire({ columns }: Shape, row: Row, binary: 'base64' | 'bytes'): Row {
  const wire = { ...row }
  for (const { name, kind } of columns) {
    const text = row[name] as string
    if (kind === 'date') wire[name] = Date.parse(text) / 86_400_000
    else if (kind === 'timestamp') wire[name] = 1000 * Date.parse(`${text.slice(0, 23)}Z`) + Number(text.slice(23))
    else if (kind === 'decimal') {
      const bytes = Buffer.alloc(4)
      bytes.writeInt32BE(Number(text.replace('.', '')))
      wire[name] = binary === 'bytes' ? bytes : bytes.toString('base64')
    }
  }
  return wire
}

/** As Confluent's Avro converter translates a Connect schema. */
export function avroSchema(connect: Schema, defined = new Set<unknown>()): unknown {
  const { type, name, parameters } = connect
  if (type === 'array') return { type, items: avroSchema(connect.items as Schema, defined) }
  if (type !== 'struct') {
    const plain = type === 'int64' ? 'long' : type === 'int32' ? 'int' : type
    return name ? { type: plain, 'connect.name': name, 'connect.parameters': parameters } : plain
  }
  if (defined.has(name)) return name
  defined.add(name)
  const fields = (connect.fields as Schema[]).map((inner) => {
    const schema = avroSchema(inner, defined)
    return { name: inner.field, type: inner.optional ? ['null', schema] : schema }
  })
  return { type: 'record', name, fields }
}
