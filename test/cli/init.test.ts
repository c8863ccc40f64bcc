import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import avro from 'avsc'
import { expect, test } from 'vitest'
import { parse } from 'yaml'
import { headLine, messageLine } from '../../connectors/file/recording.ts'
import { findKey, findMatch } from '../../src/cli/init-rules.ts'
import { readSample } from '../../src/cli/init-sample.ts'
import { change, debezium, replay, type TestMessage } from '../../src/testing/index.ts'
import { cli } from '../support/cli.ts'
import { MemoryTopic } from '../support/memory-source.ts'
import { scratchDir } from '../support/scratch.ts'
import { logInto } from '../support/tables.ts'

function recording(messages: TestMessage[], schemas = {}) {
  const cwd = scratchDir()
  const lines = new MemoryTopic().sendAll(messages).messages.map(messageLine)
  writeFileSync(join(cwd, 'dump.jsonl'), headLine(schemas) + lines.join(''))
  return { cwd, dump: join(cwd, 'dump.jsonl'), config: join(cwd, 'upsink.yaml') }
}

async function findings(messages: TestMessage[], key?: string[]) {
  const context = { log: logInto(), schemas: undefined as any }
  const { options, changes } = await readSample(new MemoryTopic().sendAll(messages).messages, undefined, context)
  const found = findKey(changes, key)
  const { value: match, unmatched } = findMatch(changes, found.value)
  return { ...options, key: found.value, match, unmatched }
}

const [a, b] = [1, 2].map((at) => ({ id: 1, v: `v${at}`, at }))
const line = (order_id: number, line_no: number) => ({ price: 10 * order_id + line_no, order_id, line_no })

test.each<[string, TestMessage[], object]>([
  ['whole retractions', [change('+I', a), change('+U', b), change('-U', a)], { key: ['id'], match: 'row' }],
  ['updates with no -U', [change('+I', a), change('+U', b)], { key: ['id'], match: 'key' }],
  ['deletes of a bare key', [change('+I', a), change('-D', { id: 1, v: null })], { match: 'key' }],
  ['a processing time', [change('+I', a), change('-D', { ...a, at: 9 })], { match: 'row', unmatched: ['at'] }],
  [
    'a key of two columns',
    [line(1, 1), line(1, 2), line(2, 1)].map((row) => change('+I', row)),
    { key: ['order_id', 'line_no'] },
  ],
  [
    'Debezium among heartbeats',
    [{ value: { ts_ms: 1 } }, { value: { ts_ms: 2 } }, debezium({ key: { v: 'v1' }, after: a })],
    { format: 'debezium-json', key: ['v'], match: ['v'] },
  ],
  ['Debezium with no keys', [debezium({ after: a })], { format: 'debezium-json', key: ['id'], match: 'key' }],
  [
    'upserts under plain keys',
    [
      { key: '007', value: { n: 7, code: '007' } },
      { key: '007', value: null },
    ],
    { format: 'upsert-json', 'key-column': 'code', types: { code: 'string' }, key: ['code'], match: 'key' },
  ],
  [
    'Canal',
    [{ value: { type: 'INSERT', isDdl: false, table: 't', pkNames: ['v'], data: [a] } }],
    { format: 'canal-json', key: ['v'], match: ['v'] },
  ],
])('finds the settings for %s', async (_, messages, expected) => {
  expect(await findings(messages)).toMatchObject(expected)
})

test("a given key leaves the source's own as the match, and must be a column", async () => {
  const messages = [debezium({ key: { id: 1 }, after: a })]
  expect(await findings(messages, ['v'])).toMatchObject({ key: ['v'], match: ['id'] })
  await expect(findings(messages, ['nope'])).rejects.toThrow('no row of the sample has the column nope')
  await expect(findings([{ value: 'plain text' }])).rejects.toThrow('no format that upsink knows')
})

test('writes a sink for each table that works as it is, says what it doubts, and overwrites nothing unasked', async () => {
  const odd = { '${HOME}\n# x': 5 }
  const { cwd, dump, config } = recording([
    debezium({ key: { id: 1 }, after: a, table: 'orders' }),
    debezium({ key: odd, after: odd, table: 'odd one' }),
    { value: '{' },
  ])
  const first = await cli(['init', 'dump.jsonl', '--brokers', 'kafka.invalid:9093'], { cwd })
  expect(first.code).toBe(0)
  expect(first.stderr).toMatch(/Check sinks.orders.source.format: The sink would stop at 1 .* in:0:2/)
  const text = readFileSync(config, 'utf8')
  expect(parse(text)).toMatchObject({
    kafka: { brokers: ['kafka.invalid:9093'] },
    sinks: { orders: { source: { topics: ['in'], tables: ['orders'] }, key: ['id'], match: ['id'] } },
  })
  const replayed = await cli(['replay', dump, '-c', config, '--sink', 'odd_one', '--on-error', 'dead-letter'])
  expect(replayed.rows()).toEqual([odd])

  const second = await cli(['init', 'dump.jsonl', '--sample', '1'], { cwd })
  expect([second.code, readFileSync(config, 'utf8')]).toEqual([2, text])
  await cli(['init', 'dump.jsonl', '--sample', '1', '--force'], { cwd })
  expect(Object.keys(parse(readFileSync(config, 'utf8')).sinks)).toEqual(['orders'])
})

test("Avro's format is told by a recording's schemas, and its replay needs no registry", async () => {
  const row = { type: 'record', name: 'Row', fields: [{ name: 'id', type: 'int' }] }
  const frame = Buffer.concat([Buffer.of(0, 0, 0, 0, 7), avro.Type.forSchema(row as any).toBuffer({ id: 3 })])
  const { cwd, dump, config } = recording([{ key: frame, value: frame }], { 7: [JSON.stringify(row)] })
  expect((await cli(['init', dump], { cwd })).stderr).toContain('in upsert-avro')
  expect((await cli(['replay', dump, '-c', config])).rows()).toEqual([{ id: 3 }])
  expect((await replay(config, dump)).table).toEqual([{ id: 3 }])
})
