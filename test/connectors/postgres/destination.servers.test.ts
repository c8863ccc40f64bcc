import { afterAll, beforeAll, describe, expect, it } from 'vitest'
import { planDestinations } from '../../../connectors/destinations.ts'
import { destinationSchema } from '../../../connectors/destinations-config.ts'
import { createPostgresDestination } from '../../../connectors/postgres/destination.ts'
import type { ColumnType } from '../../../src/changelog/columns.ts'
import { destinationConformance } from '../../../src/outbox/conformance/index.ts'
import { type Edit, eventually, FakeHost, put, range, remove } from '../../outbox/fake-host.ts'
import { type Postgres, startPostgres } from '../../services/postgres.ts'
import { freePort } from '../../services/process.ts'
import { toArray } from '../../support/scratch.ts'
import { type Cut, cuttingRelay, tableWithHistory } from './history.ts'

let postgres: Postgres
let tables = 0
beforeAll(async () => {
  postgres = await startPostgres()
})
afterAll(() => postgres.close())

/** A sink whose destination is the table `name`, which `setUp` may make first. `$t` stands for it in all SQL. */
async function sinkOn(setUp = '', options: object = {}, name = `t${++tables}`) {
  const query = (text: string) => postgres.query(text.replaceAll('$t', name))
  if (setUp) await query(setUp)
  const host = new FakeHost()
  const destinations = { db: destinationSchema.parse({ type: 'postgres', url: postgres.url, table: name, ...options }) }
  const plans = await planDestinations(
    { sinks: { orders: { source: {}, 'on-error': 'dead-letter', destinations } } },
    'orders',
  )
  const outbox = await host.open(...plans)
  return {
    host,
    outbox,
    query,
    write: (...edits: (Edit | string)[]) =>
      outbox.delivered(host.commit(...edits.map((edit) => (typeof edit === 'string' ? { put: edit } : edit)))),
    declare: (types: Record<string, ColumnType>, key = ['id']) => {
      host.shape = { key, types: new Map(Object.entries(types)) }
    },
    differences: () => toArray(outbox.verify('db')),
    rows: async () => (await query('SELECT row_to_json(r)::text AS row FROM $t r ORDER BY 1')).map(({ row }) => row),
    types: async () => {
      const columns = await query(
        "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = '$t'::regclass AND attnum > 0",
      )
      return Object.fromEntries(columns.map(Object.values))
    },
  }
}

describe('conforms:', () => {
  const open = () => ({
    destination: createPostgresDestination({ urls: [postgres.url], schema: undefined, table: `t${++tables}` }),
  })
  const rejectedRow = { id: 100, ['x'.repeat(64)]: 1 }
  for (const { name, run } of destinationConformance({ guarantee: 'exactly-once', open, rejectedRow })) it(name, run)
})

describe('many new keys at once', () => {
  const TEXTS = ['tab\t', 'line\nbreak\r', 'back\\slash', '\\N', '\\.', '', 'é', null]

  it('keep every character, and bring the columns that late rows add', async () => {
    const sink = await sinkOn('CREATE TABLE $t (id int PRIMARY KEY, v text)')
    const rows = range(9000).map((id) => ({ id, v: TEXTS[id % 8]?.concat('x'.repeat(id % 16 > 7 ? 150 : 0)) ?? null }))
    await sink.write(...rows.map((row) => JSON.stringify(row.id === 8999 ? { ...row, late: 1 } : row)))
    expect(await sink.query('SELECT id, v FROM $t ORDER BY id')).toEqual(rows)
    expect(await sink.query('SELECT id FROM $t WHERE late = 1')).toEqual([{ id: 8999 }])
  })

  it('are written but for the one that the table refuses', async () => {
    const sink = await sinkOn('CREATE TABLE $t (id int PRIMARY KEY, v varchar(3))')
    await sink.write(...range(3000).map((id) => JSON.stringify({ id, v: id === 700 ? 'long' : 'ok' })))
    expect(await sink.differences()).toMatchObject([{ kind: 'missing', key: '{"id":700}' }])
  })
})

describe('columns', () => {
  it('an interval takes a time that is no time of day', async () => {
    const sink = await sinkOn('CREATE TABLE $t (id int PRIMARY KEY, v interval)')
    sink.declare({ v: { kind: 'time' } })
    await sink.write(put(1, '-838:59:59.5'), put(2, '25:00:00'), put(3, '00:00:00'))
    expect(await sink.differences()).toEqual([])
  })

  it("verify takes JSON's null for what it is", async () => {
    const sink = await sinkOn()
    sink.declare({ v: { kind: 'json' } })
    await sink.write(put(1, 'null'), put(2, null), put(3, '"null"'))
    expect(await sink.differences()).toEqual([])
  })

  const TYPED: [ColumnType, string, string, string][] = [
    [{ kind: 'boolean' }, 'true', 'boolean', 'true'],
    [{ kind: 'int16' }, '1.0', 'smallint', '1'],
    [{ kind: 'int32' }, '-1e3', 'integer', '-1000'],
    [{ kind: 'int64' }, '9223372036854775807', 'bigint', '9223372036854775807'],
    [{ kind: 'float32' }, '0.1', 'real', '0.1'],
    [{ kind: 'float64' }, '"-Infinity"', 'double precision', '-Infinity'],
    [
      { kind: 'decimal', precision: 30, scale: 2 },
      '"1234567890123456789012345678.90"',
      'numeric',
      '1234567890123456789012345678.90',
    ],
    [{ kind: 'string' }, '"a\\\\b\\n\\u00e9"', 'text', 'a\\b\né'],
    [{ kind: 'bytes' }, '"AP8Q"', 'bytea', '\\x00ff10'],
    [{ kind: 'date' }, '"-000043-03-15"', 'date', '0044-03-15 BC'],
    [{ kind: 'date' }, '"+012345-01-02"', 'date', '12345-01-02'],
    [{ kind: 'time' }, '"23:59:59.123456"', 'time without time zone', '23:59:59.123456'],
    [{ kind: 'timetz' }, '"10:00:00Z"', 'time with time zone', '10:00:00+00'],
    [
      { kind: 'timestamp' },
      '"2024-02-29T01:02:03.123456789"',
      'timestamp without time zone',
      '2024-02-29 01:02:03.123457',
    ],
    [{ kind: 'timestamp' }, '"infinity"', 'timestamp without time zone', 'infinity'],
    [{ kind: 'timestamptz' }, '"2024-02-29T01:02:03+05:30"', 'timestamp with time zone', '2024-02-28 19:32:03+00'],
    [{ kind: 'interval' }, '"PT-30H-1M-0.5S"', 'interval', '-30:01:00.5'],
    [{ kind: 'uuid' }, '"A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11"', 'uuid', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'],
    [{ kind: 'json' }, '"{\\"b\\":12345678901234567890,\\"a\\":[]}"', 'jsonb', '{"a": [], "b": 12345678901234567890}'],
    [{ kind: 'object' }, '{"x":1.50}', 'jsonb', '{"x": 1.50}'],
    [{ kind: 'array', items: { kind: 'string' } }, '["a,\\"b",null,"NULL"]', 'text[]', '{"a,\\"b",NULL,"NULL"}'],
    [{ kind: 'array', items: { kind: 'bytes' } }, '["AP8Q"]', 'bytea[]', '{"\\\\x00ff10"}'],
    [{ kind: 'array', items: { kind: 'array', items: { kind: 'int32' } } }, '[[1],[2,3]]', 'jsonb', '[[1], [2, 3]]'],
  ]

  it.each(TYPED)('of the type %o hold %s exactly', async (type, json, sqlType, text) => {
    const sink = await sinkOn()
    sink.declare({ v: type })
    await sink.write(`{"id":1,"v":${json}}`)
    expect((await sink.types()).v).toBe(sqlType)
    expect(await sink.query("SET TimeZone = 'UTC'; SELECT v::text FROM $t")).toEqual([{ v: text }])
    expect(await sink.differences()).toEqual([])
    await sink.query('UPDATE $t SET v = NULL')
    expect(await sink.differences()).toMatchObject([{ kind: 'different' }])
  })

  it('of any type can be the key', async () => {
    const sink = await sinkOn()
    const usable = TYPED.filter(([{ kind }]) => kind !== 'json')
    sink.declare(
      Object.fromEntries(usable.map(([type], at) => [`k${at}`, type])),
      usable.map((_, at) => `k${at}`),
    )
    const row = `{${usable.map(([, json], at) => `"k${at}":${json}`)}}`
    await sink.write(row)
    expect([await sink.differences(), (await sink.rows()).length]).toEqual([[], 1])
    await sink.write({ remove: row })
    expect([await sink.rows(), sink.host.deadLetters]).toEqual([[], []])
  })

  it('with no type take one that rounds nothing, and widen when values of another kind come', async () => {
    const sink = await sinkOn()
    await sink.write('{"id":1,"n":1,"late":null,"mixed":"7","flag":true}')
    await sink.write(
      '{"id":2,"n":1e40,"late":0.5,"mixed":7,"added":{"a":1}}',
      '{"id":"1","n":0.1000000000000000000001}',
    )
    expect(await sink.types()).toEqual({
      id: 'jsonb',
      n: 'numeric',
      late: 'numeric',
      mixed: 'jsonb',
      flag: 'boolean',
      added: 'jsonb',
    })
    expect([await sink.differences(), (await sink.rows()).length, sink.host.deadLetters]).toEqual([[], 3, []])
  })

  it('widen with their source, and never narrow', async () => {
    const sink = await sinkOn()
    sink.declare({ id: { kind: 'int32' }, f: { kind: 'float32' }, u: { kind: 'bytes' }, big: { kind: 'int64' } })
    await sink.write('{"id":1,"f":0.1,"u":"AP8Q","big":5000000000}')
    sink.declare({ id: { kind: 'int64' }, f: { kind: 'float64' }, u: { kind: 'string' }, big: { kind: 'int16' } })
    await sink.write('{"id":5000000000,"f":1e300,"u":"words","big":1}')
    expect(await sink.types()).toEqual({ id: 'bigint', f: 'double precision', u: 'text', big: 'bigint' })
    expect(await sink.differences()).toEqual([])
  })

  it('stop the destination, and lose nothing, if a view keeps one from widening', async () => {
    const sink = await sinkOn()
    await sink.write(put(1, 1))
    await sink.query('CREATE VIEW $t_view AS SELECT v FROM $t')
    await expect(sink.write(put(2, 'text'))).rejects.toThrow(/ALTER COLUMN "v" TYPE jsonb .* view/)
    await sink.query('DROP VIEW $t_view')
    await sink.outbox.resume('db')
    await sink.outbox.settled()
    expect(await sink.rows()).toEqual(['{"id":1,"v":1}', '{"id":2,"v":"text"}'])
  })

  it('have U+FFFD for what Postgres cannot store, and a key that holds such is rejected', async () => {
    const sink = await sinkOn()
    await sink.write('{"id":"a","s":"x\\u0000y\\ud800","j":{"k\\u0000":"\\\\u0000"}}', '{"id":"b\\u0000"}')
    expect(await sink.query('SELECT * FROM $t')).toEqual([
      { id: 'a', s: 'x\ufffdy\ufffd', j: { 'k\ufffd': '\\u0000' } },
    ])
    expect(sink.host.deadLetters).toMatchObject([
      { key: '{"id":"b\\u0000"}', cause: expect.stringContaining('U+0000') },
    ])
  })

  it('and tables have names that stay names', async () => {
    const name = `x"; DROP TABLE upsink_marks; --$1'`
    const sink = await sinkOn('', { schema: 'New "Schema', table: name, prefix: 'Eu.' })
    const row = JSON.parse(`{"id":"'); --","__proto__":1,"select":2,"t":3,"ID":4,${JSON.stringify(name)}:5}`)
    await sink.write({ put: row }, '{"id":"system","xmin":1}')
    expect(
      await postgres.query(
        `SELECT row_to_json(r.*)::text AS row FROM "New ""Schema"."Eu.${name.replace('"', '""')}" r`,
      ),
    ).toEqual([{ row: JSON.stringify(row) }])
    expect(sink.host.deadLetters).toMatchObject([{ cause: expect.stringContaining('system column') }])
    expect(await sink.differences()).toMatchObject([{ kind: 'missing', key: '{"id":"system"}' }])
  })
})

describe('an existing table', () => {
  it('keeps its types, its own columns and its rows, and refuses what does not fit', async () => {
    const sink = await sinkOn(`CREATE TYPE $t_mood AS ENUM ('fine');
      CREATE TABLE $t (id int GENERATED ALWAYS AS IDENTITY, code varchar(3), pad char(4), mood $t_mood, at timestamp,
        twice int GENERATED ALWAYS AS (2 * id) STORED, theirs text DEFAULT 'own', UNIQUE (id) INCLUDE (code));
      INSERT INTO $t (id) OVERRIDING SYSTEM VALUE VALUES (99)`)
    const good = '{"id":"1","code":"abc","pad":"ab","mood":"fine","at":"2024-01-01 10:00:00","twice":0}'
    await sink.write(good, '{"id":2,"code":"abcd"}', '{"id":3.5}', '{"id":5000000000}', '{"id":4,"mood":"odd"}')
    expect(sink.host.deadLetters).toHaveLength(4)
    expect(await sink.rows()).toEqual([
      '{"id":1,"code":"abc","pad":"ab  ","mood":"fine","at":"2024-01-01T10:00:00","twice":2,"theirs":"own"}',
      expect.stringContaining('"id":99'),
    ])
    expect((await sink.differences()).filter(({ kind }) => kind !== 'missing')).toMatchObject([{ key: '{"id":99}' }])
    await sink.outbox.resync('db')
    await sink.outbox.settled()
    expect(await sink.query('SELECT id FROM $t')).toEqual([{ id: 1 }])
  })

  it('lets unique values move between the keys of a batch, and refuses one that two keys keep', async () => {
    const sink = await sinkOn(
      'CREATE TABLE $t (id int PRIMARY KEY, v text UNIQUE DEFERRABLE, boss int REFERENCES $t DEFERRABLE)',
    )
    await sink.write(put(1, 'a'), put(2, 'b'), { put: { id: 3, v: 'c', boss: 4 } }, put(4, 'd'))
    await sink.write(remove(4), put(1, 'b'), put(2, 'a'), put(3, 'c'))
    expect([sink.outbox.status().db.counters.batches, await sink.differences()]).toEqual([2, []])
    await sink.write(put(5, 'a'))
    expect(sink.host.deadLetters).toMatchObject([{ key: '{"id":5}' }])
  })

  it('takes many new keys that it already has, on several lanes, also when it is partitioned', async () => {
    const sink = await sinkOn(
      `CREATE TABLE $t (id int PRIMARY KEY, v text) PARTITION BY RANGE (id); CREATE TABLE $t_all PARTITION OF $t DEFAULT;
       INSERT INTO $t SELECT generate_series(0, 3000, 7), 'old'`,
      { lanes: 3 },
    )
    await sink.write(...range(3001).map((id) => ({ put: { id, v: 'new', extra: id } })))
    expect([await sink.differences(), sink.host.deadLetters]).toEqual([[], []])
  })

  it.each(['', ', PRIMARY KEY (id, v)', ', UNIQUE (id) DEFERRABLE'])(
    'is refused at the start with no unique index on the key (%s)',
    async (index) => {
      const sink = await sinkOn(`CREATE TABLE $t (id int, v int ${index}); CREATE UNIQUE INDEX ON $t (id) WHERE v > 0`)
      await expect(sink.outbox.settled()).rejects.toThrow(/CREATE UNIQUE INDEX ON "public"."t\d+" \("id"\)/)
    },
  )

  it('is refused without its secret if the database does not let the user in', async () => {
    const sink = await sinkOn('', { url: postgres.url.replace('postgres@', 'nobody:SECRET@') })
    await expect(sink.outbox.settled()).rejects.toMatchObject({
      code: 'DESTINATION',
      message: expect.stringContaining('nobody'),
    })
    expect(JSON.stringify([sink.host.logs, sink.outbox.status()])).not.toContain('SECRET')
  })
})

describe('faults', () => {
  it('writes and lists through the second way in while the first is down', async () => {
    const down = postgres.url.replace(`:${postgres.port}/`, `:${await freePort()}/`)
    const sink = await sinkOn('', { url: [down, postgres.url] })
    await sink.write(...range(40).map((id) => put(id, 'a')))
    expect([(await sink.rows()).length, await sink.differences()]).toEqual([40, []])
  })

  it.each<Cut>(['request', 'answer', 'silence'])('a cut at the commit (%s) applies the batch once', async (cut) => {
    const history = await tableWithHistory(postgres, `cut_${cut}`)
    let isArmed = false
    const url = await cuttingRelay(postgres, (sent) => {
      if (!isArmed || !sent.includes('COMMIT\0')) return undefined
      isArmed = false
      return cut
    })
    const sink = await sinkOn('', { url }, `cut_${cut}`)
    await sink.write(put(1, 1), put(2, 2))
    isArmed = true
    await sink.write(put(1, 3), remove(2))
    expect((await history()).map(({ op, id }) => `${op} ${id}`)).toEqual([
      'INSERT 1',
      'INSERT 2',
      'DELETE 2',
      'UPDATE 1',
    ])
    expect(sink.outbox.status().db.counters).toMatchObject({ failures: 1, fills: 0 })
  })

  it.each(['disk_full', 'out_of_memory', 'deadlock_detected', 'read_only_sql_transaction', 'insufficient_privilege'])(
    '%s is retried, and makes no dead letter',
    async (code) => {
      const sink = await sinkOn(`CREATE TABLE $t (id int PRIMARY KEY, v int);
        CREATE FUNCTION $t_fail() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE ${code}; END $$;
        CREATE TRIGGER fail BEFORE INSERT ON $t FOR EACH ROW EXECUTE FUNCTION $t_fail()`)
      sink.host.commit(put(1, 1))
      await eventually(() => sink.outbox.status().db.counters.failures > 1)
      await sink.query('DROP TRIGGER fail ON $t')
      await sink.outbox.settled()
      expect([await sink.rows(), sink.host.deadLetters]).toEqual([['{"id":1,"v":1}'], []])
    },
  )

  it.each([
    ['dropped table', 'DROP TABLE $t'],
    ['table that is made again', 'DROP TABLE $t; CREATE TABLE $t (id int PRIMARY KEY)'],
    ['dropped marks table', 'DROP TABLE upsink_marks'],
    [
      'restored database',
      `TRUNCATE $t; INSERT INTO $t SELECT * FROM $t_backup; DELETE FROM upsink_marks WHERE table_name = '$t';
       INSERT INTO upsink_marks SELECT * FROM $t_marks`,
    ],
  ])('a %s is filled again', async (_, damage) => {
    const sink = await sinkOn()
    await sink.write(put(1, 1), put(2, 2))
    await sink.query(
      `CREATE TABLE $t_backup AS TABLE $t; CREATE TABLE $t_marks AS SELECT * FROM upsink_marks WHERE table_name = '$t'`,
    )
    await sink.write(remove(1), put(3, 3))
    await sink.query(damage)
    await sink.write(put(4, 4))
    expect(await sink.rows()).toEqual(sink.host.contents())
  })

  it('a column that takes no value at all stops it, and makes no dead letter', async () => {
    const sink = await sinkOn('CREATE TABLE $t (id int PRIMARY KEY, v int GENERATED ALWAYS AS IDENTITY)')
    await expect(sink.write(put(1, 1))).rejects.toMatchObject({
      code: 'DESTINATION',
      message: expect.stringContaining('"v"'),
    })
    expect(sink.host.deadLetters).toEqual([])
  })

  it('TLS that the server lacks stops it', async () => {
    const sink = await sinkOn('', { url: `${postgres.url}?sslmode=verify-full` })
    await expect(sink.write(put(1, 1))).rejects.toMatchObject({ code: 'DESTINATION' })
  })

  it('closes while a lock keeps its write waiting', async () => {
    const sink = await sinkOn('CREATE TABLE $t (id int PRIMARY KEY, v int)')
    await sink.write(put(1, 1))
    const locking = sink.query('BEGIN; LOCK $t; SELECT pg_sleep(170)').catch(() => {})
    const isWaiting = (type: string) => postgres.query(`SELECT pid FROM pg_stat_activity WHERE wait_event = '${type}'`)
    await eventually(async () => (await isWaiting('PgSleep')).length)
    sink.host.commit(put(2, 2))
    await eventually(async () => (await isWaiting('relation')).length)
    await sink.outbox.close()
    await postgres.query('SELECT pg_cancel_backend($1)', [(await isWaiting('PgSleep'))[0].pid])
    await locking
    expect(await sink.rows()).toEqual(['{"id":1,"v":1}'])
  })

  it('more sinks than the server has connections for all get through', async () => {
    const sinks = await Promise.all(range(110).map(() => sinkOn('', { schema: 'crowded' })))
    await Promise.all(sinks.map((sink) => sink.write(put(1, 1))))
    expect(sinks.flatMap(({ outbox }) => outbox.status().db.lastError ?? [])).toEqual([])
  })
})
