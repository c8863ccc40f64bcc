import type { Random } from './random.ts'

export type Kind = 'long' | 'string' | 'decimal' | 'date' | 'timestamp' | 'nested'
export type Row = Record<string, unknown>

export interface Column {
  readonly name: string
  readonly kind: Kind
  /** As upsink's table holds it. `id` numbers the sink's key, and `serial` the row. */
  value(random: Random, id: number, serial: number): unknown
}

export interface Shape {
  readonly key: readonly string[]
  readonly columns: readonly Column[]
}

const STATUSES = ['created', 'paid', 'packed', 'shipped', 'delivered']
const REGIONS = ['eu-west', 'eu-north', 'us-east', 'ap-south']
const PHRASES = ['Größe geändert', 'доставка курьером', '请尽快发货', 'livré à côté', '배송 완료', '📦 "fragile"']
const DAY_MS = 86_400_000

const column = (name: string, kind: Kind, value: Column['value']): Column => ({ name, kind, value })
const ID = column('id', 'long', (_, id) => id)
const BODY = [
  column('src', 'long', (_, __, serial) => serial),
  column('status', 'string', (random) => random.pick(STATUSES)),
  column('amount', 'long', (random) => random.below(1_000_000)),
]
const NOTE = column('note', 'string', (random) => random.words(6))
const byId = (...more: Column[]): Shape => ({ key: ['id'], columns: [ID, ...BODY, ...more] })
const someTime = (random: Random): string => new Date(1.7e12 + random.below(1000 * DAY_MS)).toISOString()

function uuidOf(id: number): string {
  const hex = [1, 3, 5, 7].map((odd) => (Math.imul(id + 1, 0x9e3779b1 * odd) >>> 0).toString(16).padStart(8, '0'))
  return hex.join('').replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-')
}

function filler(index: number): Column {
  if (index % 3 === 0) return column(`label_${index}`, 'string', (random) => random.words(1))
  return column(`measure_${index}`, 'long', (random) => (random.share() < 0.2 ? null : random.below(100_000)))
}

export const SHAPES = {
  orders: byId(NOTE),
  typed: byId(
    NOTE,
    column('price', 'decimal', (random) => (random.below(10_000_000) / 100).toFixed(2)),
    column('due', 'date', (random) => someTime(random).slice(0, 10)),
    column('placed', 'timestamp', (random) => `${someTime(random).slice(0, 23)}${101 + 2 * random.below(400)}`),
  ),
  'string-key': { key: ['id'], columns: [column('id', 'string', (_, id) => uuidOf(id)), ...BODY, NOTE] },
  'composite-key': {
    key: ['region', 'customer', 'line'],
    columns: [
      column('region', 'string', (_, id) => REGIONS[id % 4]),
      column('customer', 'string', (_, id) => `customer-${id >> 5}`),
      column('line', 'long', (_, id) => (id >> 2) % 8),
      ...BODY,
      NOTE,
    ],
  },
  'sixty-columns': byId(...Array.from({ length: 56 }, (_, index) => filler(index))),
  nested: byId(
    column('shipment', 'nested', (random) => ({
      address: { street: random.words(2), zip: random.below(100_000) },
      tags: Array.from({ length: random.below(5) }, () => random.words(1)),
    })),
  ),
  'non-ascii': byId(
    column('note', 'string', (random) => `${random.pick(PHRASES)} ${random.words(2)} ${random.pick(PHRASES)}`),
  ),
} satisfies Record<string, Shape>

/** Equal for equal rows, whoever printed them. */
export function fingerprint({ columns }: Shape, row: Row): string {
  return JSON.stringify(columns.map(({ name }) => row[name]))
}
