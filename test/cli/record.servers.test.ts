import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import avro from 'avsc'
import { expect, onTestFinished, test } from 'vitest'
import { parse } from 'yaml'
import { readRecording } from '../../src/testing/index.ts'
import { startRegistry } from '../connectors/formats/registry-server.ts'
import { Outside, unique } from '../connectors/kafka/harness.ts'
import { sharedBrokers } from '../services/kafka.ts'
import { cli } from '../support/cli.ts'
import { scratchDir } from '../support/scratch.ts'

const BROKERS = ['--brokers', sharedBrokers().join()]
const START_MS = Date.now() - 3_600_000
const timeOf = (second: number) => new Date(START_MS + 1000 * second).toISOString()
const add = (id: number, v = 0) => JSON.stringify({ op: '+I', data: { id, v } })

test('records the committed messages of a range, in the order of their times', async () => {
  const kafka = new Outside(sharedBrokers())
  const topic = await kafka.createTopic(2)
  for (let second = 0; second < 6; second++) {
    const message = { key: `k${second}`, value: add(second), timestamp: String(START_MS + 1000 * second) }
    await kafka.send(topic, [{ ...message, headers: { trace: 't' } }], 1 - (second % 2))
  }
  const producer = await kafka.producer({ transactionalId: unique('aborts'), idempotent: true })
  const transaction = await producer.transaction()
  await transaction.send({ topic, messages: [{ value: add(99), partition: 0 }] })
  await transaction.abort()

  const cwd = scratchDir()
  async function recorded(...range: string[]) {
    const file = `${unique('part')}.gz`
    expect(await cli(['record', topic, ...BROKERS, ...range, '-o', file], { cwd })).toMatchObject({ code: 0 })
    return readRecording(join(cwd, file))
  }
  const keys = async (...range: string[]) => (await recorded(...range)).map(({ key }) => String(key)).join(' ')
  const [all, ...parts] = await Promise.all([
    recorded(),
    keys('--from', timeOf(2), '--until', timeOf(5)),
    keys('--from', '1', '--until', '2'),
    keys('--from', '1:2', '--limit', '3'),
    keys('--partitions', '0', '--from', timeOf(1e6)),
  ])
  expect(all.map(({ key }) => String(key)).join(' ')).toBe('k0 k1 k2 k3 k4 k5')
  expect(all[3]).toMatchObject({ topic, partition: 0, offset: 1, headers: [['trace', Buffer.from('t')]] })
  expect(parts).toEqual(['k2 k3 k4', 'k2 k3', 'k1 k3 k4', ''])
  expect(readdirSync(cwd)).toHaveLength(5)
})

test('init and replay read a live topic, and leave no group', async () => {
  const kafka = new Outside(sharedBrokers())
  const topic = await kafka.createTopic(2)
  const group = unique('group')
  await kafka.send(topic, [add(1), add(2)], 1)
  const cwd = scratchDir()
  writeFileSync(join(cwd, 'kafka.yaml'), `kafka: { brokers: ${JSON.stringify(sharedBrokers())}, group: ${group} }`)
  expect(await cli(['init', '--topic', topic, '-c', 'kafka.yaml'], { cwd })).toMatchObject({ code: 0 })
  expect(readFileSync(join(cwd, 'upsink.yaml'), 'utf8')).toContain(group)
  const replay = () => cli(['replay', '-c', 'upsink.yaml', '--live', '--state', 'state', '--emit', 'changes'], { cwd })
  expect((await replay()).rows().map(({ data }) => data.id)).toEqual([1, 2])
  await kafka.send(topic, [add(3)], 0)
  expect((await replay()).rows().map(({ data }) => data.id)).toEqual([3])
  const { groups } = await (await kafka.admin()).listGroups()
  expect(groups.filter(({ groupId }) => groupId.includes(group))).toEqual([])

  const missing = await cli(['record', unique('nowhere'), ...BROKERS, '-o', 'none'], { cwd })
  expect([missing.code, missing.stderr, existsSync(join(cwd, 'none'))]).toEqual([
    1,
    expect.stringContaining('no topic'),
    false,
  ])
  expect(await cli(['record', topic, ...BROKERS, '-o', 'upsink.yaml'], { cwd })).toMatchObject({ code: 2 })
})

test('a recording of Avro has its schemas, references too, so that its replay asks no registry', async () => {
  const registry = await startRegistry('Bearer secret')
  onTestFinished(() => registry.close())
  const suit = { type: 'enum', name: 'Suit', symbols: ['A', 'B'] }
  const card = (type: unknown) => ({ type: 'record', name: 'Card', fields: [{ name: 'suit', type }] })
  registry.add(suit, { subject: 'suit' })
  const id = registry.add(card('Suit'), { references: [{ name: 'Suit', subject: 'suit', version: 1 }] })
  const frame = (schemaId: number) =>
    Buffer.concat([Buffer.of(0, 0, 0, 0, schemaId), avro.Type.forSchema(card(suit) as any).toBuffer({ suit: 'B' })])
  const kafka = new Outside(sharedBrokers())
  const topic = await kafka.createTopic()
  await kafka.send(topic, [
    { key: frame(id), value: frame(id) },
    { key: frame(id), value: frame(77) },
  ])

  const cwd = scratchDir()
  const source = { topics: [topic], format: 'upsert-avro', registry: { url: '${URL}', token: '${TOKEN}' } }
  writeFileSync(
    join(cwd, 'c.json'),
    JSON.stringify({ kafka: { brokers: sharedBrokers() }, sinks: { cards: { source } } }),
  )
  const env = { URL: registry.url, TOKEN: 'secret' }
  const { stdout: input } = await cli(['record', '-c', 'c.json'], { cwd, env })
  const asked = registry.requests.length
  const replayed = await cli(['replay', '-', '-c', 'c.json', '--on-error', 'dead-letter'], { cwd, input })
  expect([replayed.rows(), registry.requests.length]).toEqual([[{ suit: 'B' }], asked])
  expect(replayed.stderr).toContain('has no /schemas/ids/77')
  expect(input).not.toContain('secret')

  const bare = await cli(['record', topic, ...BROKERS])
  expect([bare.code, bare.stderr]).toEqual([2, expect.stringContaining('--no-schemas')])
  const drafted = await cli(['init', '--topic', topic, '-c', 'c.json', '-o', '-'], { cwd, env })
  expect(parse(drafted.stdout).kafka.brokers).toEqual(sharedBrokers())
})
