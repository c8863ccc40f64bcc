import { appendFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { gzipSync } from 'node:zlib'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { KnownSchemas } from '../../../connectors/file/known-schemas.ts'
import { headLine, messageLine } from '../../../connectors/file/recording.ts'
import { createFileSource } from '../../../connectors/file/source.ts'
import { readRecording } from '../../../src/testing/index.ts'
import { MemoryTopic } from '../../support/memory-source.ts'
import { scratchDir } from '../../support/scratch.ts'
import { logInto } from '../../support/tables.ts'

/** As the first release that had recordings wrote it. */
const VERSION_1 = `{"upsink-recording":1,"schemas":{"7":["\\"int\\""]}}
{"topic":"t","partition":2,"offset":40,"key":"k","value":{"base64":"AAAAAAcG"},"headers":[["h","é"],["h",null]]}
{"topic":"t","partition":0,"offset":3,"key":"","value":null}
`
const SORTED = VERSION_1.replace(/("upsink-recording":1),(.*)}/, '$2,$1}')
const schemas = { 7: ['"int"'] }
const MESSAGES = [
  { topic: 't', partition: 2, offset: 40, key: Buffer.from('k'), value: Buffer.of(0, 0, 0, 0, 7, 6), schemas },
  { topic: 't', partition: 0, offset: 3, key: Buffer.alloc(0), value: null, headers: [] },
]

function fileOf(content: string | Buffer) {
  const path = join(scratchDir(), 'recording')
  writeFileSync(path, content)
  return path
}

test.each([
  ['as it was written', VERSION_1],
  ['with a byte order mark and CRLF', `\ufeff${VERSION_1.replaceAll('\n', '\r\n')}`],
  ['with its names sorted', SORTED],
  ['in gzip', gzipSync(VERSION_1)],
])('version 1 is read %s', async (_, content) => {
  expect(await readRecording(fileOf(content))).toMatchObject(MESSAGES)
})

test('any bytes come back as they were', async () => {
  const bytes = fc.option(fc.oneof(fc.uint8Array(), fc.string({ unit: 'binary' })).map((part) => Buffer.from(part)))
  const headers = fc.array(fc.tuple(fc.string(), bytes), { maxLength: 2 })
  const sent = fc.sample(fc.record({ key: bytes, value: bytes, headers, partition: fc.nat(3) }), {
    seed: 1,
    numRuns: 300,
  })
  const lines = new MemoryTopic().sendAll(sent).messages.map(messageLine)
  expect(await readRecording(fileOf(headLine({}) + lines.join('')))).toMatchObject(sent.map((one) => ({ ...one })))
})

test('a damaged line is a bad message, and another version is refused', async () => {
  const damaged = await readRecording(fileOf(`${VERSION_1.replace('AAAAAAcG', 'AA!')}{"topic":"t","parti`))
  expect(damaged.map(({ fault }) => fault)).toEqual([
    expect.stringMatching(/base64/),
    undefined,
    expect.stringMatching(/JSON/),
  ])
  await expect(readRecording(fileOf(VERSION_1.replace(':1,', ':2,')))).rejects.toThrow('has format version 2')
})

test.each([
  ['as it was written', VERSION_1],
  ['with its names sorted', SORTED],
])('a replay that goes on in the middle of a recording %s has its schemas, grown or not', async (_, content) => {
  const path = fileOf(content)
  async function readFrom(positions = {}) {
    const seen: unknown[] = []
    const source = createFileSource({ paths: [path], log: logInto(), onSchemas: (some) => seen.push(some) })
    await source.open({ stateId: '', positions, isRebuilt: false }, new AbortController().signal)
    const batch = (await source.next().finally(() => source.close()))!
    return { seen, offsets: batch.messages.map(({ offset }) => offset), afterFirst: batch.positionsAfter(1) }
  }
  const { afterFirst } = await readFrom()
  expect(await readFrom(afterFirst)).toMatchObject({ seen: [schemas], offsets: [3] })
  appendFileSync(path, '{"topic":"t","partition":0,"offset":4,"key":null,"value":"v"}\n')
  expect(await readFrom(afterFirst)).toMatchObject({ seen: [schemas], offsets: [3, 4] })
})

test('a row whose first column is named schemas is no head', async () => {
  const line = '{"schemas":{"upsink-recording":1}}'
  expect(await readRecording(fileOf(line))).toMatchObject([{ value: Buffer.from(line) }])
})

test('recordings from different registries are not mixed', () => {
  const known = new KnownSchemas(() => expect.fail())
  known.add(schemas)
  known.add(schemas)
  expect(() => known.add({ 7: ['"long"'] })).toThrow('different registries')
})
