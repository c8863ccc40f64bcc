import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout } from 'node:timers/promises'
import avro from 'avsc'
import { expect, test, vi } from 'vitest'
import { createFormat, registerFormat } from '../../../connectors/formats/index.ts'
import type { Format } from '../../../src/changelog/format.ts'
import type { Message } from '../../../src/changelog/message.ts'
import { DecodingThread } from '../../../src/pipeline/ahead/decoding-thread.ts'
import { ReadAhead } from '../../../src/pipeline/ahead/read-ahead.ts'
import { DEFAULT_BUDGET_BYTES, MemoryBudget } from '../../../src/state/memory-budget.ts'
import { badData } from '../../../src/support/errors.ts'
import { message } from '../../connectors/formats/harness.ts'
import { cli } from '../../support/cli.ts'
import { scratchDir } from '../../support/scratch.ts'
import { outcomeOf } from './harness.ts'

const SCRIPT = new URL('../../../dist/decoding/worker.js', import.meta.url)
const PATIENTLY = { timeout: 60_000, interval: 1 }
const log = { warn: vi.fn(), info() {} }
const newHost = () => ({ budget: new MemoryBudget(DEFAULT_BUDGET_BYTES, 1), log: { warn: vi.fn() } })

/** Offers a batch again and again until the thread does its share. However far it gets, the outcome must be the same. */
async function expectShare(format: Format, messages: Message[], leftCount: number) {
  const [thread, host] = [new DecodingThread(() => SCRIPT), newHost()]
  const { budget } = host
  await format.prepare?.(messages, new AbortController().signal)
  const expected = outcomeOf(format, messages).results
  for (let decodedHere = -1, waitMs = 10; decodedHere !== leftCount; waitMs += 10) {
    const ahead = thread.offer(format.recipe as any, messages, host)
    await setTimeout(waitMs)
    const outcome = outcomeOf(format, messages, ahead)
    expect([outcome.results, host.log.warn.mock.calls]).toEqual([expected, []])
    decodedHere = outcome.decodedHere
  }
  expect(budget.roomBytes).toBeLessThan(budget.cacheBytes)
}

test('the thread takes Avro schemas from the main thread, which alone asks the registry', async () => {
  const schema = { type: 'record', name: 'Goat', fields: [{ name: 'id', type: 'int' }] }
  const schemaTexts = vi.fn(async (id: number) =>
    id === 1 ? [JSON.stringify(schema)] : Promise.reject(badData('gone')),
  )
  const format = await createFormat({ format: 'upsert-avro' }, { log, schemas: { schemaTexts } })
  const type = avro.Type.forSchema(schema as any)
  const goat = (schemaId: number, id: number) => message(Buffer.from([0, 0, 0, 0, schemaId, ...type.toBuffer({ id })]))
  await expectShare(format, [goat(1, 1), goat(2, 2), goat(1, 3), goat(1, 4)], 1)
  expect(schemaTexts).toHaveBeenCalledTimes(2)
})

test("the thread follows the format's options, and leaves what is to be logged to the main thread", async () => {
  const format = await createFormat({ format: 'canal-json', types: { price: 'decimal(6,2)' } }, { log })
  await expectShare(format, [message({ type: 'INSERT', data: [{ price: '1.5' }] }), message({ type: 'ERASE' })], 1)
  expect(log.warn).toHaveBeenCalled()
})

test("a user's format stays on the main thread, and no secret leaves it", async () => {
  registerFormat('own', { decode: () => [] })
  expect((await createFormat({ format: 'own' }, { log })).recipe).toBeUndefined()
  const registry = { url: 'http://127.0.0.1:1', token: 'hush' }
  const { recipe } = await createFormat({ format: 'upsert-avro', registry }, { log })
  expect(JSON.stringify(recipe?.options)).toBe('{"format":"upsert-avro"}')
})

test.each([
  ['whose file is missing', () => new URL('missing.js', SCRIPT)],
  ['in a bundle that knows no place of its own', () => new URL('worker.js', undefined)],
])('a thread %s costs nothing but speed, and is logged once', async (_, findScript) => {
  const [thread, host] = [new DecodingThread(findScript), newHost()]
  const { budget } = host
  const format = await createFormat({ format: 'upsert-json' }, { log })
  const messages = [message({ id: 1 })]
  const ahead = thread.offer(format.recipe as any, messages, host)
  await vi.waitFor(() => expect(host.log.warn).toHaveBeenCalled(), PATIENTLY)
  expect(outcomeOf(format, messages, ahead)).toEqual(outcomeOf(format, messages))
  expect(thread.offer(format.recipe as any, messages, host)).toBeUndefined()
  expect(budget.roomBytes).toBe(budget.cacheBytes)
  expect(host.log.warn).toHaveBeenCalledOnce()
})

test('the thread gives its memory back before a cache has to evict', async () => {
  const [thread, host] = [new DecodingThread(() => SCRIPT), newHost()]
  const { budget } = host
  const { recipe } = await createFormat({ format: 'upsert-json' }, { log })
  const offer = () => thread.offer(recipe as any, [message({ id: 1 })], host)
  expect(offer()).toBeDefined()
  const sizeBytes = budget.roomBytes - 1
  budget.join({ sizeBytes, async shrink() {} })
  expect([offer(), offer()]).toEqual([undefined, undefined])
  expect(budget.roomBytes).toBe(budget.cacheBytes - sizeBytes)
})

test.each([
  ['small batches are never read ahead', 1000, 0],
  ['nor are huge ones', 2 ** 26, 0],
  ['large ones are once the source is far behind, and a failure keeps its place', 2 ** 20, 25],
])('%s', async (_, sizeBytes, offerCount) => {
  const decoded = { drop: vi.fn() }
  const thread: any = { offer: vi.fn(() => decoded), forget() {} }
  let readCount = 0
  const next = async () => {
    if (readCount === 40) throw new Error('cut off')
    const index = readCount++
    return { messages: [], sizeBytes, positionsAfter: () => ({ index }) }
  }
  const ahead = new ReadAhead({ next }, {} as any, thread, newHost())
  for (let index = 0; index < 40; index++) {
    const batch = await ahead.next()
    expect(batch?.positionsAfter(0)).toEqual({ index })
    expect(readCount - index).toBeLessThanOrEqual(batch?.decoded ? 6 : 1)
    if (batch?.decoded && index < 39) expect(readCount - index).toBeGreaterThan(1)
  }
  await expect(ahead.next()).rejects.toThrow('cut off')
  expect(thread.offer).toHaveBeenCalledTimes(offerCount)
})

test('a thread that is always too late is seldom tried', async () => {
  const thread: any = { offer: vi.fn(() => ({ wasTooLate: true, drop() {} })) }
  const next = async () => ({ messages: [], sizeBytes: 2 ** 20, positionsAfter: () => ({}) })
  const ahead = new ReadAhead({ next }, {} as any, thread, newHost())
  for (let index = 0; index < 1000; index++) {
    const decoded = (await ahead.next())?.decoded
    if (decoded) ahead.finish(decoded)
  }
  expect(thread.offer.mock.calls.length).toBeGreaterThan(50)
  expect(thread.offer.mock.calls.length).toBeLessThan(200)
})

test('a long replay gives the same with the thread as under a budget that has no room for it', async () => {
  const path = join(scratchDir(), 'long.jsonl')
  const note = 'bleat '.repeat(300)
  const lines = Array.from({ length: 30_000 }, (_, i) =>
    i % 1000 === 999 ? `{"op":${i}}` : JSON.stringify({ op: 'c', after: { id: i % 701, i }, note }),
  )
  writeFileSync(path, lines.join('\n'))
  const replay = async (memory: string) => {
    const flags = ['--format', 'debezium-json', '--key', 'id', '--emit', 'changes', '--on-error', 'dead-letter']
    const { code, stdout, stderr } = await cli(['replay', path, ...flags, '--memory', memory])
    return { code, stdout, deadLetters: /"deadLetters":(\d+)/.exec(stderr)?.[1] }
  }
  const [two, one] = await Promise.all([replay('512MiB'), replay('64MiB')])
  expect(two).toMatchObject({ code: 0, deadLetters: '30' })
  expect(two.stdout === one.stdout && two.stdout.split('\n').length).toBe(29_971)
})
