import { once } from 'node:events'
import { createServer, type Socket } from 'node:net'
import fc from 'fast-check'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { Refusal } from '../../../connectors/kafka/client/errors.ts'
import { FrameReader } from '../../../connectors/kafka/client/framed-socket.ts'
import { tokensFor } from '../../../connectors/kafka/client/oauth.ts'
import { WireReader, WireWriter } from '../../../connectors/kafka/client/wire.ts'
import { kafkaConnectionSchema, kafkaDestinationSchema } from '../../../connectors/kafka/config.ts'
import { createKafkaDestination } from '../../../connectors/kafka/destination.ts'
import { freePort } from '../../services/process.ts'
import { Driver, eventually, tokenEndpoint, writerOf } from './harness.ts'

const seeded = { seed: 20_260_101, numRuns: 200 }

test('frames come out whole however the stream is cut', () => {
  const sizes = fc.array(fc.oneof(fc.integer({ min: 4, max: 40 }), fc.integer({ min: 16_000, max: 70_000 })))
  const cuts = fc.array(fc.oneof(fc.integer({ min: 1, max: 9 }), fc.integer({ min: 1, max: 50_000 })))
  const property = fc.property(sizes, cuts, (sizes, cuts) => {
    const frames = sizes.map((size, i) => Buffer.alloc(size, `frame ${i}`))
    const stream = Buffer.concat(frames.reduce((out, frame) => out.bytes(frame), new WireWriter(false)).written())
    const seen: Buffer[] = []
    const reader = new FrameReader((frame) => seen.push(frame))
    for (let at = 0, read = 0; at < stream.length; read++) {
      const count = stream.copy(reader.space(), 0, at, at + [...cuts, 9000][read % (cuts.length + 1)])
      reader.take(count)
      at += count
    }
    expect(seen.map((frame, i) => frame.equals(frames[i]))).toEqual(frames.map(() => true))
  })
  fc.assert(property, seeded)
})

test('protocol fields read back as they were written, in both encodings', () => {
  const item = fc.tuple(fc.maxSafeInteger(), fc.string({ unit: 'grapheme', maxLength: 200, size: 'max' }))
  const property = fc.property(fc.array(item), fc.boolean(), (items, isFlexible) => {
    const out = new WireWriter(isFlexible)
    out.structures(items, ([number, text]) => out.int64(number).string(text))
    const from = new WireReader(Buffer.concat(out.written()), isFlexible)
    expect(from.structures(() => [from.int64(), from.string()])).toEqual(items)
    expect(() => from.int16()).toThrow('ends too soon')
    if (items.length > 0) expect(out.written()[0].readBigInt64BE(isFlexible ? 1 : 4)).toBe(BigInt(items[0][0]))
  })
  fc.assert(property, seeded)
})

describe('the token endpoint', () => {
  const tokens = (settings: object) => tokensFor({ mechanism: 'OAUTHBEARER', scope: 'kafka', ...settings })

  test('is asked once for many connections, and again when the token grows old or is refused', async () => {
    const endpoint = await tokenEndpoint(() => [200, { access_token: `t${endpoint.requests.length}`, expires_in: 100 }])
    const { get, forget } = tokens(endpoint.settings)
    expect([...(await Promise.all([get(), get()])), await get()]).toEqual(['t1', 't1', 't1'])
    expect(endpoint.requests).toEqual([
      { authorization: `Basic ${btoa('upsink:hunter%3A2')}`, body: 'grant_type=client_credentials&scope=kafka' },
    ])
    const now = vi.spyOn(Date, 'now').mockReturnValue(Date.now() + 80_000)
    onTestFinished(() => now.mockRestore())
    expect(await get()).toBe('t2')
    forget()
    expect(await get()).toBe('t3')
  })

  test('refuses for good only where the settings are at fault, and is never quoted', async () => {
    const statuses = [503, 429, 200, 401]
    const endpoint = await tokenEndpoint(() => [statuses.shift()!, { error: 'invalid_client', detail: 'hunter' }])
    const { get } = tokens(endpoint.settings)
    const errors = []
    while (statuses.length > 0) errors.push(await Promise.resolve(get()).catch((error) => error))
    expect(errors.map((error) => error instanceof Refusal)).toEqual([false, false, false, true])
    expect(errors[3].message).toContain('401 (invalid_client)')
    expect(errors.join()).not.toContain('hunter')
  })
})

describe('with no broker', () => {
  async function silentServer() {
    const sockets: Socket[] = []
    const server = createServer((socket) => sockets.push(socket.resume().on('error', () => {}))).listen(0, '127.0.0.1')
    await once(server, 'listening')
    onTestFinished(() => void server.close())
    return { sockets, brokers: [`127.0.0.1:${(server.address() as any).port}`] }
  }

  test('a source warns and waits, until its signal aborts', async () => {
    const driver = new Driver({ brokers: [`127.0.0.1:${await freePort()}`], topics: ['t'] })
    const opening = expect(driver.open()).rejects.toMatchObject({ name: 'AbortError' })
    await eventually(() =>
      expect(driver.logged[0]).toMatchObject({ level: 40, cause: expect.stringContaining('ECONNREFUSED') }),
    )
    expect(driver.source.lag({})).toBeUndefined()
    await driver.close()
    await opening
  })

  test('a source and a destination that get no answer hang up when told to', async () => {
    const { sockets, brokers } = await silentServer()
    const driver = new Driver({ brokers, topics: ['t'] })
    const options = kafkaDestinationSchema.parse({ type: 'kafka', topic: 't' })
    const destination = createKafkaDestination(options, kafkaConnectionSchema.parse({ brokers }), { group: 'g' })
    const attempts = Promise.allSettled([driver.open(), destination.connect(writerOf(), driver.stop.signal)])
    await eventually(() => expect(sockets).toHaveLength(3))
    await driver.close()
    expect(await attempts).toMatchObject([{ status: 'rejected' }, { status: 'rejected' }])
    await eventually(() => expect(sockets.filter((socket) => !socket.destroyed)).toEqual([]))
  })

  test('a source refuses positions that it did not write', async () => {
    const driver = new Driver({
      brokers: [`127.0.0.1:${await freePort()}`],
      topics: ['t'],
      positions: { 't:0': { v: 2 } },
    })
    await expect(driver.open()).rejects.toMatchObject({ code: 'SOURCE' })
  })
})

describe('the connection settings', () => {
  const problems = (given: object) =>
    kafkaConnectionSchema.safeParse({ brokers: ['[::1]:9092'], ...given }).error?.issues.map(({ message }) => message)
  const oauth = (sasl: object) => ({ sasl: { mechanism: 'OAUTHBEARER', ...sasl } })

  test.each([
    [{ brokers: ['a:1,b:2'] }, /host:port/],
    [{ brokers: ['kafka://a:9092'] }, /host:port/],
    [{ brokers: ['a:65536'] }, /host:port/],
    [{ tls: { 'cert-file': 'c.pem' } }, /go together/],
    [oauth({}), /token or token-url/],
    [oauth({ 'token-url': 'https://id.test/token' }), /needs client-id/],
    [oauth({ token: 't', scope: 's' }), /need token-url/],
  ])('refuse %j', (given, pattern) => {
    expect(problems(given)).toEqual([expect.stringMatching(pattern)])
  })
})
