import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { pino } from 'pino'
import { expect, onTestFinished, test, vi } from 'vitest'
import { parseRowObject } from '../../../src/changelog/values.ts'
import { start } from '../../../src/index.ts'
import { startDebezium } from '../../services/debezium.ts'
import { sharedBrokers } from '../../services/kafka.ts'
import { type Postgres, startPostgres } from '../../services/postgres.ts'
import { Outside, unique } from '../kafka/harness.ts'

const ISO_UTC = `'YYYY-MM-DD"T"HH24:MI:SS.US"Z"'`
const large = (item: string) => `ARRAY(SELECT ${item} FROM generate_series(1, 3000) i)`
const digest = 'md5(n::text || i)'
const number = `('x' || left(${digest}, 7))::bit(28)::int`

/** Each column's type, its value for row n, and, where Postgres's JSON differs, its spelling in upsink. */
const COLUMNS: Record<string, [type: string, value: string, spelled?: string]> = {
  email: ['text NOT NULL', `'ü' || n || '"@example.com'`],
  paid: ['boolean DEFAULT true', 'CASE WHEN n % 3 > 0 THEN n % 3 = 1 END'],
  small: ['smallint', '-n'],
  ratio: ['real', 'n / 8.0'],
  weight: ['float8', `CASE n % 5 WHEN 0 THEN 'NaN' WHEN 1 THEN '-Infinity' ELSE n / 7.0::float8 END`],
  total: ['numeric(30,4)', '(n - 20) * 12345678901234567890.1230', 'total::text'],
  rate: ['numeric', 'n * 0.00125', 'trim_scale(rate)::text'],
  due: ['date', `CASE n % 9 WHEN 0 THEN 'infinity' WHEN 1 THEN '-infinity' ELSE date '1970-01-10' - 400 * n END`],
  opens: ['time', `time '23:59:59.5' - n * interval '1 min 10 ms'`],
  placed: [
    'timestamp',
    `CASE n % 9 WHEN 2 THEN 'infinity' WHEN 3 THEN '-infinity' ELSE timestamp '1960-02-29' + n * interval '99 year 10 us' END`,
  ],
  packed: ['timestamp(3)', `timestamp '1969-12-31 23:59:59' + n * interval '50 ms'`],
  sent: [
    'timestamptz',
    `timestamptz '2024-03-01 12:00:00.000001+02' + n * interval '1 h'`,
    `to_char(sent AT TIME ZONE 'UTC', ${ISO_UTC})`,
  ],
  took: ['interval', `(n - 20) * interval '1 h 1.25 s'`],
  token: ['uuid', 'md5(n::text)::uuid'],
  days: ['date[]', `ARRAY[date '2024-02-29' + n, NULL]`],
  prices: ['numeric(8,2)[]', 'ARRAY[n / 4.0, -1]', 'prices::text[]'],
}

/** Values large enough to be stored apart, which an update that leaves them alone then does not send. */
const LARGE_COLUMNS: typeof COLUMNS = {
  body: ['text', `array_to_string(${large(digest)}, '')`],
  document: ['jsonb', `to_jsonb(${large(digest)})`, 'document::text'],
  scan: [
    'bytea',
    `decode(array_to_string(${large(digest)}, ''), 'hex')`,
    `replace(encode(scan, 'base64'), E'\\n', '')`,
  ],
  tags: ['text[]', large(digest)],
  counts: ['int[]', large(number)],
  tokens: ['uuid[]', large(`${digest}::uuid`)],
  dates: ['date[]', large(`date '1970-01-01' + ${number} % 50000`)],
}

const ALL_COLUMNS = Object.entries({ ...COLUMNS, ...LARGE_COLUMNS })
const FIRST_ID = 9_007_199_254_740_990n

function insert(from: number, to: number) {
  const values = ALL_COLUMNS.map(([name, [, value]]) =>
    name in COLUMNS ? value : `CASE WHEN n % 4 = 0 THEN ${value} END`,
  )
  return `INSERT INTO orders (id, ${ALL_COLUMNS.map(([name]) => name)})
      SELECT ${FIRST_ID} + n, ${values} FROM generate_series(${from}, ${to}) n;
    INSERT INTO rates SELECT date '2024-01-01' + n, n * 1.5, 'c"' || n, ${LARGE_COLUMNS.body[1]}
      FROM generate_series(${from}, ${from + 3}) n;`
}

function churn(round: number) {
  return `${insert(10 * round, 10 * round + 9)}
    UPDATE orders SET email = 'round ${round}', paid = NULL WHERE id % 2 = 0;
    UPDATE orders SET id = id + ${1000 * round} WHERE id % 3 = ${round % 3};
    UPDATE orders SET small = small + 1, body = CASE WHEN id % 5 = 0 THEN NULL ELSE body END WHERE id % 7 < 4;
    DELETE FROM orders WHERE id % 11 = ${round};
    UPDATE rates SET amount = amount + 0.25, day = day + ${100 * round};`
}

async function sourceRows(postgres: Postgres, query: string) {
  const rows = await postgres.query(
    `SET intervalstyle = iso_8601; SELECT row_to_json(t)::text AS json FROM (${query}) t`,
  )
  return rows.map(({ json }) => parseRowObject(Buffer.from(json)))
}

test("upsink's table equals Postgres's, through key changes, large values, DDL and a killed connector", async () => {
  const brokers = sharedBrokers()
  const prefix = unique('shop')
  const [orders, rates] = ['orders', 'rates'].map((table) => `${prefix}.public.${table}`)
  for (const topic of [orders, rates]) await new Outside(brokers).createTopic(3, {}, topic)
  const postgres = await startPostgres()
  onTestFinished(() => postgres.close())
  await postgres.query(`
    CREATE TABLE orders (id bigint PRIMARY KEY, ${ALL_COLUMNS.map(([name, [type]]) => `${name} ${type}`)});
    CREATE TABLE rates (day date, amount numeric(8,2), code text, body text, PRIMARY KEY (day, amount, code));
    ${insert(0, 9)}`)
  const debezium = await startDebezium(brokers, postgres, prefix, {
    'skipped.operations': 'none',
    'value.converter': 'org.apache.kafka.connect.json.JsonConverter',
    'value.converter.replace.null.with.default': 'false',
  })
  onTestFinished(() => debezium.close())

  const dir = await mkdtemp(join(tmpdir(), 'upsink-debezium-state-'))
  onTestFinished(() => rm(dir, { recursive: true, force: true }))
  const startService = (name: string) => {
    const sink = (topic: string) => ({ source: { topics: [topic], format: 'debezium-json' } })
    const sinks = { orders: sink(orders), rates: sink(rates) }
    const config = {
      state: { dir: join(dir, name) },
      kafka: { brokers, group: unique(name) },
      server: { port: 0 },
      sinks,
    }
    return start(config, { logger: pino({ level: 'silent' }) })
  }
  const selected = ['id', ...ALL_COLUMNS.map(([name, [, , spelled = name]]) => `${spelled} AS ${name}`)]
  async function expectLevel(service: Awaited<ReturnType<typeof startService>>) {
    const queries = {
      orders: `SELECT ${selected} FROM orders ORDER BY id`,
      rates: 'SELECT day, amount::text, code, body FROM rates ORDER BY day, rates.amount',
    }
    for (const [name, query] of Object.entries(queries)) {
      const sink = service.sink(name as keyof typeof queries)
      const expected = await sourceRows(postgres, query)
      const scan = async () => {
        const rows = []
        for await (const row of sink.scan()) rows.push(row)
        return rows
      }
      await vi.waitFor(async () => sink.status().error ?? expect(await scan()).toEqual(expected), {
        timeout: 30_000,
        interval: 300,
      })
      expect(sink.status().error).toBeUndefined()
      expect(expected.length).toBeGreaterThan(3)
    }
  }
  const live = await startService('live')
  onTestFinished(() => live.close())

  await postgres.query(churn(1))
  await expectLevel(live)

  // Killed before it has stored an offset, it takes its snapshot again.
  await debezium.process.restart('SIGKILL')
  await postgres.query(churn(2))
  await expectLevel(live)

  // Stopped, it stores its offset. Killed after that, it sends all that follows the offset again.
  await debezium.process.restart('SIGTERM')
  await postgres.query(`TRUNCATE orders; ${churn(3)}`)
  await postgres.query(`ALTER TABLE orders ADD note text; UPDATE orders SET note = 'added'; ${churn(4)}`)
  selected.push('note')
  await expectLevel(live)
  await debezium.process.stop('SIGKILL')
  await postgres.query(churn(5))
  await debezium.process.start()
  await expectLevel(live)

  // A late reader meets the partitions in another order than they were written in.
  const late = await startService('late')
  onTestFinished(() => late.close())
  await Promise.all([late.sink('orders').caughtUp(), late.sink('rates').caughtUp()])
  await expectLevel(late)
})
