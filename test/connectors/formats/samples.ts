import { decimal, envelopeSchema, named, SOURCE } from './harness.ts'

const row = { id: 1, v: 'a' }

/** A message of each JSON format. */
export const SAMPLES: Record<string, object> = {
  'changelog-json': { op: '+I', data: row },
  'debezium-json': {
    schema: envelopeSchema({ p: decimal(2), d: { type: 'array', items: named('int32', 'time.Date') } }),
    payload: { before: null, after: { ...row, p: 'B88=', d: [1] }, source: SOURCE, op: 'c' },
  },
  'debezium-flat-json': { ...row, __deleted: 'false', __lsn: 5 },
  'canal-json': {
    data: [row],
    old: [{ v: 'b' }],
    mysqlType: { v: 'text' },
    pkNames: ['id'],
    isDdl: false,
    type: 'UPDATE',
  },
  'maxwell-json': { database: 'farm', table: 'goats', type: 'update', position: 'b.1:2', data: row, old: { v: 'b' } },
  'ogg-json': { table: 'GOATS', op_type: 'U', pos: '1', op_ts: '2024-01-01 00:00:00', before: row, after: { id: 1 } },
  'upsert-json': row,
}
