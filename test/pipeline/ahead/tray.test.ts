import fc from 'fast-check'
import { expect, test } from 'vitest'
import { createFormat } from '../../../connectors/formats/index.ts'
import { ABSENT, type Message } from '../../../src/changelog/message.ts'
import { DecodedAhead } from '../../../src/pipeline/ahead/decoding-thread.ts'
import { ChangePacker, ChangeUnpacker, NOT_PACKED, Words } from '../../../src/pipeline/ahead/packed-changes.ts'
import { Tray } from '../../../src/pipeline/ahead/tray.ts'
import { damaged, row, SEEDED, spell } from '../../changelog/json-arbitraries.ts'
import { message, SOURCE } from '../../connectors/formats/harness.ts'
import { SAMPLES } from '../../connectors/formats/samples.ts'
import { outcomeOf } from './harness.ts'

const log = { warn() {}, info() {} }

/** Both sides of a tray, in one thread. */
async function openTray(name: string) {
  const [here, there] = [await createFormat({ format: name }, { log }), await createFormat({ format: name }, { log })]
  const [tray, packer, unpacker] = [new Tray(), new ChangePacker(), new ChangeUnpacker()]
  return async (messages: Message[]) => {
    tray.load(messages)
    await new Tray(tray.memory).decode(there, packer, new AbortController().signal)
    expect(tray.isFree).toBe(false)
    const { results, decodedHere } = outcomeOf(here, messages, new DecodedAhead(tray, unpacker))
    expect(results).toEqual(outcomeOf(here, messages).results)
    expect(tray.isFree).toBe(true)
    return decodedHere
  }
}

/** As a fetch has them. */
function inOneBuffer(messages: Message[]): Message[] {
  const bytes = Buffer.concat(messages.map((one) => one.bytes))
  let start = 0
  return messages.map((one) => {
    const [keyStart, keyEnd, valueStart, valueEnd] = [one.keyStart, one.keyEnd, one.valueStart, one.valueEnd].map(
      (at) => (at === ABSENT ? at : start + at),
    )
    start += one.bytes.length
    return { ...one, headers: () => one.headers(), bytes, keyStart, keyEnd, valueStart, valueEnd }
  })
}

test.each(Object.keys(SAMPLES))('%s gives the same changes and faults through a tray', async (name) => {
  const through = await openTray(name)
  const sample = JSON.stringify(SAMPLES[name])
  const withAnyRow = row.map((model) => sample.replace('"v":"a"', () => `"v":${spell(model, () => 0)}`))
  const value = fc.oneof(withAnyRow, damaged(fc.constant(sample)), fc.constant(null))
  const key = fc.constantFrom(null, '{"id":1}', '{"v":"a","id":2}', '{')
  const messages = fc.array(fc.tuple(value, key).map((parts) => message(...parts)))
  await fc.assert(
    fc.asyncProperty(messages, messages, messages, async (alone, together, backwards) => {
      await through([...alone, ...inOneBuffer(together), ...inOneBuffer(backwards).reverse()])
    }),
    { ...SEEDED, numRuns: 15 },
  )
  const many = Array.from({ length: 300 }, (_, i) => message(sample.replace('"v":"a"', `"v":${i}`), '{"id":1}'))
  expect(await through(inOneBuffer(many))).toBeLessThanOrEqual(1)
})

test('key changes and placeholders are left to the main thread', async () => {
  const through = await openTray('debezium-json')
  const event = (op: string, v: string, headers = {}) =>
    message({ op, before: { id: 1 }, after: { id: 1, v }, source: SOURCE }, { id: 1 }, headers)
  expect(await through([event('c', 'a'), event('u', 'b'), event('d', 'b')])).toBe(1)
  expect(await through([event('c', 'a', { '__debezium.oldkey': { id: 2 } }), event('u', 'b', { trace: 'x' })])).toBe(1)
  expect(await through([event('u', '__debezium_unavailable_value')])).toBe(1)
})

test('so is all that a tray has no room for', async () => {
  const through = await openTray('canal-json')
  const insert = (data: object[]) => message(JSON.stringify({ type: 'INSERT', data }))
  const [small, large] = [insert([{ id: 1 }]), insert([{ id: 'x'.repeat(1_200_000) }])]
  expect(await through([small])).toBe(1)
  expect(await through([{ ...small }, large, { ...large, bytes: Buffer.from(large.bytes) }, small])).toBe(2)
})

test('changes that would not fit are not packed', async () => {
  const changes: any[] = []
  ;(await createFormat({ format: 'maxwell-json' }, { log })).decode(message(SAMPLES['maxwell-json']), changes)
  const copied = { ...changes[0].message, shift: 0, isAskedForHeaders: false }
  const endIn = (length: number) => new ChangePacker().pack(changes, copied, new Words(Buffer.alloc(4 * length)), 0)
  const end = endIn(1000)
  expect(end).toBeGreaterThan(0)
  for (let length = 0; length < end; length++) expect(endIn(length)).toBe(NOT_PACKED)
})
