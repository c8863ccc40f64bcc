import { existsSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { describe, expect, onTestFinished, test } from 'vitest'
import { change, debezium, replay, startTest } from '../../src/testing/index.ts'
import { scratchDir, toArray } from '../support/scratch.ts'

const POSTGRES = { type: 'postgres', url: 'postgres://db.invalid/shop' }
const HOOK = { type: 'http', url: 'http://hook.invalid' }
const [a, b] = [
  { id: 1, v: 'a' },
  { id: 1, v: 'b' },
]

function config(sink = {}, rest = {}): any {
  return { ...rest, sinks: { orders: { source: { topics: ['in'], format: 'changelog-json' }, key: ['id'], ...sink } } }
}

async function start(...call: Parameters<typeof startTest>) {
  const kit = await startTest(...call)
  onTestFinished(() => kit.close())
  return kit
}

describe('replay', () => {
  test('gives the table, the changes, the dead letters and each destination', async () => {
    const big = { id: 2n ** 60n + 1n, v: 'big' }
    const result = await replay(config({ 'on-error': 'dead-letter', destinations: { POSTGRES, HOOK } }), [
      change('+I', big),
      change('+I', a, 0),
      change('+U', b, 1),
      { key: 'k', value: 'not json', headers: { trace: 't1' }, partition: 2 },
      change('-U', b, 1),
    ])
    expect(result.table).toEqual([a, big])
    expect(result.changes.map(({ op, data }) => `${op} ${data.v}`)).toEqual(['+I big', '+I a', '+U b', '+U a'])
    expect(result.deadLetters).toMatchObject([
      { position: 'in:2:0', key: 'k', value: 'not json', headers: { trace: 't1' }, time: '2030-01-01T00:00:00.000Z' },
    ])
    expect(result.destinations).toEqual({ POSTGRES: [a, big], HOOK: [a, big] })
  })

  test('rejects with the place of a bad message, and of a mistake in the config', async () => {
    await expect(replay(config(), [change('+I', a), { value: '{' }])).rejects.toThrow(/Stopped at in:0:1/)
    await expect(replay(config({ mach: 'row' }), [])).rejects.toThrow('sinks.orders.mach: unknown key')
    await expect(replay(config(), [{ op: '+I', data: a } as any])).rejects.toThrow('A message is { value')
  })

  test('takes a real config file, with none of its addresses or secrets set, and a file of messages', async () => {
    const path = join(scratchDir(), 'upsink.yaml')
    writeFileSync(
      path,
      `state: { dir: "\${NO_DIR}" }
kafka: { brokers: ["\${NO_BROKER}"], sasl: { mechanism: PLAIN, username: me, password: "\${NO_SECRET}" } }
server: { host: 0.0.0.0, token: "\${NO_TOKEN}" }
forwarding:
  contexts: { far: { type: kafka, brokers: ["\${NO_FAR_BROKER}"] } }
sinks:
  orders:
    source: { topics: [shop.orders], format: changelog-json }
    key: ["\${KEY}"]
    destinations:
      one: { type: postgres, url: "\${NO_URL}", table: orders }
      two: { type: postgres, url: "\${NO_OTHER_URL}", table: orders }
      far: { type: kafka, context: far }
      hook: { type: http, url: "\${NO_HOOK}", headers: { authorization: "Bearer \${NO_TOKEN}" } }
`,
    )
    const { table, destinations } = await replay(path, 'examples/orders.jsonl', { env: { KEY: 'id' } })
    expect(table.map(({ warehouse }) => warehouse)).toEqual(['Porto', 'Graz', 'Graz'])
    expect(destinations).toEqual({ one: table, two: table, far: table, hook: table })
    await expect(replay(path, [])).rejects.toThrow('the variable KEY is not set')
  })
})

describe('topics', () => {
  test('each sink reads its own, and an unknown or missing name is refused', async () => {
    const sink = (topic: string) => ({ source: { topics: [topic], format: 'changelog-json' }, key: ['id'] })
    const kit = await start({ sinks: { left: sink('l'), right: sink('r') } })
    await kit.send({ ...change('+I', a), topic: 'l' }, { ...change('+I', b), topic: 'r' })
    expect([await kit.table('left'), await kit.table('right')]).toEqual([[a], [b]])
    await expect(kit.send(change('+I', a))).rejects.toThrow('Name a topic; the test has l, r.')
    await expect(kit.send({ ...change('+I', a), topic: 'x' })).rejects.toThrow('There is no topic x')
    await expect(kit.table()).rejects.toThrow('Name a sink; the test has left, right.')
  })

  test("keys go to the partitions that Kafka's producer gives them", async () => {
    const messages = ['21', 'foobar', 'abc'].map((key) => ({ key, value: 'bad' }))
    const { deadLetters } = await replay(config({ 'on-error': 'dead-letter' }), messages, { partitions: 1000 })
    // The hashes are -973932308, -790332482 and 479470107.
    expect(deadLetters.map(({ partition }) => partition)).toEqual([340, 166, 107])
  })

  test('Debezium events are keyed by their messages', async () => {
    const key = { id: 1 }
    const kit = await start({ sinks: { orders: { source: { topics: ['in'], format: 'debezium-json' } } } })
    await kit.send(debezium({ key, after: a }), debezium({ key, before: a, after: b }))
    expect(await kit.table()).toEqual([b])
    await kit.send(debezium({ key, before: key }))
    expect(await kit.table()).toEqual([])
  })
})

describe('the clock', () => {
  test('stands still until it is moved, so a lone -U waits its second', async () => {
    const kit = await start(config())
    await kit.send(change('+I', a), change('-U', a))
    await kit.advance(999)
    expect(await kit.table()).toEqual([a])
    await kit.advance(1)
    expect([await kit.table(), kit.now.toISOString()]).toEqual([[], '2030-01-01T00:00:01.000Z'])
    await expect(kit.advance('5')).rejects.toThrow('expected a duration')
  })

  test('lets a week of ttl pass', async () => {
    const kit = await start(config({ ttl: '7d' }))
    await kit.send(change('+I', a), change('+I', b))
    await kit.advance('6d')
    expect(kit.sink().status().counters?.expiredRows).toBe(0)
    await kit.advance('2d')
    await kit.send(change('-D', b))
    expect(await kit.table()).toEqual([])
  })

  test('governs linger, retries and expiry', async () => {
    const forwarding = { 'error-handling': { late: { 'on-expiry': 'redirect', 'redirect-to': HOOK } } }
    const destinations = {
      slow: { ...HOOK, window: { linger: '1h' } },
      brief: { ...POSTGRES, ttl: { default: '10m' }, 'error-handling': 'late' },
    }
    const kit = await start(config({ destinations }, { forwarding }))
    kit.destination('brief').isDown = true
    await kit.send(change('+I', a))
    await kit.advance('59m')
    expect(kit.destination('slow').rows()).toEqual([])
    kit.destination('brief').isDown = false
    await kit.drain()
    expect(['slow', 'brief', 'late'].map((name) => kit.destination(name).rows())).toEqual([[a], [], [a]])
  })

  test('a drain that cannot end says what it waits for', async () => {
    const kit = await start(config({ destinations: { HOOK } }))
    kit.destination().intercept = () => Promise.reject(new Error('always busy'))
    await kit.send(change('+I', a))
    await expect(kit.drain()).rejects.toThrow(/the destination HOOK of orders is behind \(.*always busy/)
  })
})

describe('destinations', () => {
  test('a lost acknowledgement repeats a batch only where the guarantee allows it', async () => {
    const kit = await start(config({ destinations: { POSTGRES, HOOK } }))
    for (const standIn of kit.destinations().values()) standIn.loseNextAcknowledgement()
    await kit.send(change('+I', a))
    await kit.drain()
    const insert = { key: { id: 1 }, previous: undefined, row: a }
    expect(kit.destination('POSTGRES').changes()).toEqual([insert])
    expect(kit.destination('HOOK').changes()).toEqual([insert, insert])
  })

  test('a refused row follows on-error, and a wiped table is filled again', async () => {
    const kit = await start(config({ 'on-error': 'dead-letter', destinations: { POSTGRES } }))
    kit.destination().rejects = ({ id }) => id === 2
    await kit.send(change('+I', a), change('+I', { id: 2 }))
    expect(await kit.deadLetters()).toMatchObject([{ destination: 'POSTGRES', value: '{"id":2}' }])
    kit.destination().wipe()
    await kit.send(change('+I', { id: 3 }))
    await kit.drain()
    expect(kit.destination().rows()).toEqual([a, { id: 3 }])
  })

  test("the user's own run as they are, and are waited for", async () => {
    const seen: unknown[] = []
    const write = async ({ changes }: any) => seen.push(await sleep(20, changes[0].row))
    const kit = await start(config({ destinations: { mine: { type: 'function', write } } }))
    await kit.send(change('+I', a))
    expect(seen).toEqual([a])
  })
})

test("a sink's map and segments work, with stand-ins for the map's store and its other sites", async () => {
  const map = {
    indexes: { v: {} },
    'map-store': { 'class-name': 'postgres', 'write-delay-seconds': 60, properties: { url: POSTGRES.url } },
    'wan-replication-ref': { far: {} },
  }
  const kit = await start(config({ map, segments: {} }, { 'wan-replication': { far: { url: HOOK.url } } }))
  await kit.send(change('+I', a))
  const then = kit.now
  await kit.advance('1s')
  await kit.send(change('+U', b))
  expect(kit.destination('map-store').rows()).toEqual([])
  await kit.drain()
  kit.crash()
  await kit.restart()
  const orders = kit.sink()
  expect([await orders.get(1, { asOf: then }), await orders.get(1, { asOf: kit.now })]).toEqual([a, b])
  expect(await toArray(orders.map.values("v = 'b'"))).toEqual([b])
  expect([kit.destination('map-store').rows(), kit.destination('wan.far').rows()]).toEqual([[b], [b]])
})

describe('crash and restart', () => {
  test.each([
    ['POSTGRES', 1],
    ['HOOK', 2],
  ])('a crash just after a write to %s gives it the change %i times', async (name, times) => {
    const kit = await start(config({ destinations: { POSTGRES, HOOK } }))
    const standIn = kit.destination(name)
    standIn.intercept = (_batch, apply) => {
      apply()
      if (standIn.batches.length === 1) kit.crash()
    }
    await kit.send(change('+I', a))
    await kit.restart()
    await kit.drain()
    expect([await kit.table(), standIn.rows(), standIn.changes().length]).toEqual([[a], [a], times])
  })

  test('changes that were not durable are lost, and come again once', async () => {
    let isArmed = true
    const bomb = (changes$: any) => {
      changes$.subscribe(({ row }: any) => {
        if (row.id !== 2 || !isArmed) return
        isArmed = false
        kit.crash()
      })
      return changes$
    }
    const kit = await start(config({ operators: [bomb], destinations: { POSTGRES } }))
    await kit.send(change('+I', a), change('+I', { id: 2 }))
    expect(kit.destination().rows()).toEqual([])
    await expect(kit.table()).rejects.toThrow('call restart() first')
    await kit.send(change('+I', { id: 3 }))
    await kit.restart()
    expect(kit.changes().map(({ data }) => data.id)).toEqual([1, 2, 3])
    expect(kit.destination().rows()).toEqual(await kit.table())
  })

  test('a mistyped option is refused, so that no test passes without it', async () => {
    await expect(replay(config(), [], { partition: 3 } as any)).rejects.toThrow('There is no option partition;')
  })

  test('a restart can skip a bad message or rebuild, and a close removes the state', async () => {
    const kit = await start(config())
    await expect(kit.send({ value: 'bad' }, change('+I', a))).rejects.toMatchObject({ code: 'BAD_DATA' })
    await kit.restart({ skip: ['in:0:0'] })
    await kit.restart({ rebuild: ['orders'], skip: ['in:0:0'] })
    expect([await kit.table(), kit.changes()]).toEqual([[a], [{ op: '+I', data: a }]])
    await kit[Symbol.asyncDispose]()
    expect(existsSync(kit.stateDir)).toBe(false)
  })
})
