import { dirname } from 'node:path'
import { gzipSync } from 'node:zlib'
import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { describePosition, type Message } from '../../../src/changelog/message.ts'
import { LIMITS } from '../../../src/support/limits.ts'
import { SEEDED } from '../../changelog/json-arbitraries.ts'
import { fileOf, partOf, read } from './harness.ts'

const [A, B] = ['{"id":1}', '{"id":2}']

function described(message: Message) {
  const { origin, offset, keyStart, keyEnd, valueStart, valueEnd } = message
  const headers = message.headers().map(([name, value]) => [name, value?.toString() ?? null])
  const position = describePosition(origin, offset).replace(/^.*input/, 'file')
  return [position, partOf(message, keyStart, keyEnd), partOf(message, valueStart, valueEnd), ...headers]
}

const readDump = async (...lines: (string | Buffer)[]) =>
  (await read([fileOf(Buffer.concat(lines.flatMap((line) => [Buffer.from(line), Buffer.from('\n')])))])).messages

describe('plain lines', () => {
  test.each([
    ['as they are', Buffer.from],
    ['in gzip', gzipSync],
  ])('may have a BOM, CRLF, blank lines and no last newline, %s', async (_, pack: any) => {
    const found = await read([fileOf(pack(`\ufeff${A}\r\n\r\n \t\nnull\r\n  ${B}`))])
    expect(found).toMatchObject({ values: [A, null, B], lines: [1, 4, 5], lag: 0, isAtEnd: true })
  })

  test('come file after file, and an empty file is no fault', async () => {
    const first = fileOf(A)
    expect((await read([first, fileOf(''), fileOf(`${B}\n`), first])).values).toEqual([A, B, A])
  })

  test('past the limit are refused, and those after them are read', async () => {
    const path = fileOf(`${A}\n${'x'.repeat(LIMITS.messageBytes + 3_000_000)}\n${B}\n`)
    const head = await read([path], {}, 2)
    expect(head.messages[1]).toMatchObject({ offset: 2, fault: expect.stringMatching(/longer than the limit/) })
    expect(head.messages[1].bytes.length).toBeLessThan(100_000)
    expect(await read([path], head.positions)).toMatchObject({ values: [B], lines: [3] })
  })
})

test.each<[string | Buffer, RegExp]>([
  [Buffer.from(`\ufeff${A}\n`, 'utf16le'), /UTF-16/],
  [Buffer.from(`${A}\n`, 'utf16le').swap16(), /UTF-16/],
  [`[${A},${B}]\n`, /one JSON array/],
  [JSON.stringify([{ id: 1 }], null, 2), /one JSON array/],
  [`\ufeff${JSON.stringify({ id: 1 }, null, 2)}`, /pretty-printed/],
  [`${A}\r${B}\r`, /CR alone/],
  [Buffer.from('28b52ffd0000', 'hex'), /zstd/],
  [gzipSync(`${A}\n`).subarray(0, 20), /cut short/],
])('a file in another form is refused by its cause (%#)', (content, cause) =>
  expect(read([fileOf(content)])).rejects.toMatchObject({ code: 'SOURCE', message: expect.stringMatching(cause) }),
)

test('a bad first line is only a bad message', async () => {
  for (const bad of ['{', `[${A}]`]) expect((await read([fileOf(`${bad}\n${A}\n`)])).values).toEqual([bad, A])
})

test('a path that is no file is a wrong call, before anything is read', async () => {
  const path = fileOf(A)
  for (const other of [`${path}.missing`, dirname(path)]) {
    await expect(read([path, other], {}, 0)).rejects.toMatchObject({ code: 'CONFIG' })
  }
})

describe('a kcat dump', () => {
  const line = (more: object) => JSON.stringify({ topic: 'goats', partition: 2, offset: 7, ts: 1, broker: 1, ...more })

  test('may have further fields, but a payload that kcat could not decode is no tombstone', async () => {
    const undecoded = line({ key: A, payload: null, payload_error: 'no schema' })
    const messages = await readDump(line({ key: A, payload: B, leader_epoch: 3 }), undecoded)
    expect(messages.map(described)).toEqual([
      ['goats:2:7', A, B],
      ['file:2', null, undecoded],
    ])
  })

  test('has keys, headers, partitions and tombstones', async () => {
    const messages = await readDump(
      'cut short"}',
      line({ headers: ['a', '1', 'b', null], key: A, payload: B }),
      '% Reached end of topic goats [2] at offset 8',
      line({ offset: 8, headers: { a: '1' }, key: A, payload: null }),
      line({ partition: 0, key: null, payload: { id: 2 } }),
    )
    expect(messages.map(described)).toEqual([
      ['file:1', null, 'cut short"}'],
      ['goats:2:7', A, B, ['a', '1'], ['b', null]],
      ['goats:2:8', A, null, ['a', '1']],
      ['goats:0:7', null, B],
    ])
    expect(messages[1].origin).toBe(messages[2].origin)
    expect(messages[2].foundAt).toMatch(/input:4$/)
  })

  test('may hold any bytes', async () => {
    const payloads = fc
      .sample(fc.uint8Array({ size: 'large' }), SEEDED)
      .map((bytes) => Buffer.from(bytes).toString('latin1'))
    const messages = await readDump(
      ...payloads.map((payload) => Buffer.from(line({ key: payload, payload }), 'latin1')),
    )
    expect(messages.map(described)).toEqual(payloads.map((payload) => ['goats:2:7', payload, payload]))
  })

  test.each([
    { topic: 'news', key: 'k', payload: 'text' },
    { id: 1, topic: 'news', partition: 0, offset: 1, key: 'k', payload: 'text' },
    { topic: 'news', partition: 0, offset: 1, payload: { a: 1 } },
  ])('is not seen in the row %j', async (row) => {
    expect((await readDump(JSON.stringify(row))).map(described)).toEqual([['file:1', null, JSON.stringify(row)]])
  })
})

test.each([
  [`${A}\t${B}`, ['file:1', A, B]],
  [`${A}\tnull`, ['file:1', A, null]],
  [`null\t${B}`, ['file:1', null, B]],
  [`G7\t${B}`, ['file:1', 'G7', B]],
  [`CreateTime:17\t${B}`, ['file:1', null, B]],
  [`NO_TIMESTAMP\tPartition:2\tOffset:7\tNO_HEADERS\t${A}\t${B}`, ['file:2:7', A, B]],
  [
    `Partition:2\ta:1,old.key:{"x":1,"y":2},n:null\t${A}\t${B}`,
    ['file:2:1', A, B, ['a', '1'], ['old.key', '{"x":1,"y":2}'], ['n', null]],
  ],
  [`${A}\t{"id":\t2}`, ['file:1', A, '{"id":\t2}']],
  ['{"data":\t{"id":2}}', ['file:1', null, '{"data":\t{"id":2}}']],
])("kafka-console-consumer's line %j", async (line, expected) => {
  expect((await readDump(line, 'Processed a total of 1 messages')).map(described)).toEqual([expected])
})
