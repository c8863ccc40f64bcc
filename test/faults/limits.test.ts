// Input far past each stated limit goes through the built CLI, under a cap on memory. Where it can be, the input is
// endless or larger than the cap, so only a refusal that comes early can pass, and no test needs a stopwatch.

import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { truncateSync, writeFileSync } from 'node:fs'
import { request } from 'node:http'
import { join } from 'node:path'
import { Readable } from 'node:stream'
import { text } from 'node:stream/consumers'
import { gzipSync } from 'node:zlib'
import { expect, onTestFinished, test, vi } from 'vitest'
import { crc32 } from '../../src/support/checksums.ts'
import { BIN } from '../support/cli.ts'
import { scratchDir } from '../support/scratch.ts'

const MIB = 2 ** 20
/** Of all writable memory, touched or not. The stacks of Node's threads are about 100 MiB of it. */
const CAP_KIB = 700 * 1024

function startCapped(args: string[], files: Record<string, string | Buffer>, cwd = scratchDir()) {
  for (const [name, content] of Object.entries(files)) writeFileSync(join(cwd, name), content)
  const command = [`ulimit -c 0; ulimit -d ${CAP_KIB}; exec "$@"`, 'sh', process.execPath, BIN, ...args]
  const child = spawn('sh', ['-c', ...command], { cwd, stdio: ['ignore', 'ignore', 'pipe'] })
  onTestFinished(() => void child.kill('SIGKILL'))
  return child
}

async function refusal(...call: Parameters<typeof startCapped>) {
  const child = startCapped(...call)
  const [stderr, [code]] = await Promise.all([text(child.stderr), once(child, 'close')])
  return `${code}: ${stderr.slice(0, 1000)}`
}

const filled = (piece: string, mib: number) => piece.repeat((mib * MIB) / piece.length)
const each = (count: number, piece: (i: number) => string) => Array.from({ length: count }, (_, i) => piece(i)).join('')
const add = (columns: string) => `{"op":"+I","data":{${columns}}}\n`
const REPLAY = ['--format', 'changelog-json', '--key', 'id']

test('an endless line', async () => {
  expect(await refusal(['replay', '/dev/zero', ...REPLAY], {})).toMatch(/^1: .*longer than the limit of 64 MiB/)
})

test.each<[string, () => string | Buffer, string]>([
  ['4 GiB in gzip', () => Buffer.concat(Array(4096).fill(gzipSync(filled('a', 1)))), 'longer than the limit of 64 MiB'],
  ['nesting', () => add(`"id":1,"v":${filled('[', 30)}`), 'deeper than the limit of 128'],
  ['columns', () => add(`${each(500_000, (i) => `"c${i}":1,`)}"id":1`), 'more columns than the limit of 10000'],
  ['a key', () => add(`"id":"${filled('a', 30)}"`), 'longer than the limit of 16384 bytes'],
  ['a key of objects', () => add(`"id":[${filled('{},', 30)}1]`), 'longer than the limit of 16384 bytes'],
  ['an exponent', () => add(`"id":1e${filled('9', 30)}`), 'exponent is past the limit'],
])('a message with %s', async (_, content, cause) => {
  expect(await refusal(['replay', 'in', ...REPLAY], { in: content() })).toMatch(new RegExp(`^1: .*in:1: .*${cause}`))
})

test.each([
  ['a recording', `{"upsink-recording":1,"schemas":{}}\n{"topic":[...{}]}`],
  ['a schema', '{"schema":{"type":"struct","fields":[...{}]},"payload":{"op":"c","after":{"id":1}}}'],
])('%s with ten million values', async (_, form) => {
  const files = { in: form.replace('...', filled('{},', 30)) }
  expect(await refusal(['replay', 'in', '--format', 'debezium-json'], files)).toMatch(/^1: .*limit of 1000000/)
})

/** Avro's spelling of 2^50. */
const HUGE = Buffer.from('8080808080808004', 'hex')

test.each<[string, unknown, Buffer, string]>([
  ['a length', 'string', HUGE, 'ends before its schema does'],
  ['a count of nulls', { type: 'array', items: 'null' }, HUGE, 'more items than bytes'],
  ['nesting', ['null', 'Row'], Buffer.alloc(MIB, 2), 'deeper than the limit of 128'],
  ['a scale', { type: 'bytes', logicalType: 'decimal', precision: 2e9, scale: 2e9 }, Buffer.of(2, 1), 'more digits'],
])('recorded Avro with %s', async (_, type, body, cause) => {
  const schema = (...more: object[]) => [
    JSON.stringify({ type: 'record', name: 'Row', fields: [{ name: 'id', type: 'int' }, ...more] }),
  ]
  const framed = (id: number, ...rest: Buffer[]) => ({
    base64: Buffer.concat([Buffer.of(0, 0, 0, 0, id, 2), ...rest]).toString('base64'),
  })
  const lines = [
    { 'upsink-recording': 1, schemas: { 1: schema(), 2: schema({ name: 'v', type }) } },
    { topic: 'in', partition: 0, offset: 0, key: framed(1), value: framed(2, body) },
  ]
  const files = { in: lines.map((line) => JSON.stringify(line)).join('\n') }
  expect(await refusal(['replay', 'in', '--format', 'upsert-avro'], files)).toMatch(new RegExp(`^1: .*${cause}`))
})

const CONFIG =
  'kafka: { brokers: ["127.0.0.1:1"] }\nsinks: { orders: { source: { topics: [in], format: canal-json } } }\n'

test('an endless config', async () => {
  expect(await refusal(['check', '-c', '/dev/zero'], {})).toMatch(/^2: .*larger than the limit/)
})

test.each<[string, () => string, string]>([
  ['values', () => `x: [${filled('1,', 15)}]`, 'more than the limit of 500000'],
  ['nesting', () => `x: ${filled('[', 15)}`, 'deeper than the limit of 128'],
  ['aliases of aliases', () => `a0: &a0 []\n${each(60, (i) => `a${i + 1}: &a${i + 1} [*a${i}, *a${i}]\n`)}`, 'aliases'],
  ['an alias inside its anchor', () => 'maps: &all { one: *all }', 'deeper than the limit of 128'],
  ['unfinished variables', () => `x: ${filled('${a:-', 4)}`, "expected a variable's name"],
])('a config with too much of %s', async (_, content, cause) => {
  expect(await refusal(['check'], { 'upsink.yaml': CONFIG + content() })).toMatch(new RegExp(`^2: .*${cause}`, 's'))
})

test.each<[string, number, string]>([
  ['a length past the cap', CAP_KIB * 1024, 'fails its checksum'],
  ['a block that claims 4 GB', 7, 'cannot be unpacked'],
])('a backup with %s', async (_, length, cause) => {
  const [dir, header, block] = [scratchDir(), Buffer.alloc(9, 1), Buffer.from('ffffffff0e0000', 'hex')]
  header.writeUInt32LE(length, 1)
  header.writeUInt32LE(crc32(block, crc32(header.subarray(0, 5))), 5)
  writeFileSync(join(dir, 'in'), Buffer.concat([Buffer.from('upsink backup 1\n'), header, block]))
  truncateSync(join(dir, 'in'), 100 + length)
  expect(await refusal(['restore', 'orders', 'in'], { 'upsink.yaml': CONFIG }, dir)).toMatch(
    new RegExp(`^1: .*${cause}`),
  )
})

/** Sends the pieces until an answer comes, or the connection is closed on them. */
async function post(url: string, pieces: Iterable<string | Buffer>) {
  const outgoing = request(url, { method: 'POST', agent: false })
  const answered = once(outgoing, 'response').then(async ([answer]) => `${answer.statusCode}: ${await text(answer)}`)
  Readable.from(pieces).pipe(outgoing.on('error', () => undefined))
  return answered.catch(() => 'closed').finally(() => outgoing.destroy())
}

function* endless() {
  for (const piece = Buffer.alloc(MIB, ' '); ; ) yield piece
}

test('a service refuses endless bodies and outsize filters, and goes on', async () => {
  const service = startCapped(['run'], { 'upsink.yaml': 'server: { port: 0 }\nmaps: { m: {} }' })
  let log = ''
  service.stderr.on('data', (chunk) => (log += chunk))
  const url = await vi.waitUntil(() => /"url":"(.*?)"/.exec(log)?.[1], { timeout: 50_000 })
  const [reads, batches] = [`${url}/client/v1/maps/m`, `${url}/maps/m/wan/1/batches`]
  const expectServing = async () => expect(await post(reads, ['{"read":"size"}'])).toBe('200: 0\n')
  await vi.waitFor(expectServing, { timeout: 50_000 })
  for (const route of [reads, batches, `${url}/maps/m/wan/1/sessions`])
    expect(await post(route, endless())).toMatch(/^(413: .*larger than the limit|closed)/)
  for (const route of [reads, batches])
    expect(await post(route, [filled('[', 2)])).toMatch(/^400: .*deeper than the limit of 128/)
  for (const [where, cause] of [
    [filled('(', 2), 'limit of 1048576 characters'],
    [filled('(', 1), 'deeper than the limit of 128'],
    [filled('not ', 1), 'deeper than the limit of 128'],
    [filled('a=1 or ', 1), 'limit of 10000 conditions'],
    [`a like '${filled('%', 0.5)}'`, 'limit of 4096 characters'],
  ])
    expect(await post(reads, [JSON.stringify({ read: 'rows', where })])).toMatch(new RegExp(`^400: .*${cause}`))
  await expect(post(`${reads}?${filled('a', 8)}`, [])).resolves.toMatch(/^(431|closed)/)
  await expectServing()
})
