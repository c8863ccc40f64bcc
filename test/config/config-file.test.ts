import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { loadConfigFile } from '../../src/config/config-file.ts'
import { replayView } from '../../src/config/replay-view.ts'
import { scratchDir } from '../support/scratch.ts'

function load(content: string | Buffer, environment = {}, view?: any) {
  const path = join(scratchDir(), 'upsink.yaml')
  writeFileSync(path, content)
  return loadConfigFile(path, environment, view)
}

async function problemsOf(content: string | Buffer, environment = {}) {
  const error = await load(content, environment).then(
    () => expect.fail('the config passed'),
    (thrown) => thrown,
  )
  expect(error.code).toBe('CONFIG')
  return (error.message as string).split('\n').map((line) => line.replace(/^.*upsink\.yaml:(\d+):\d+/, '$1'))
}

const KAFKA = 'kafka: { brokers: ["localhost:9092"] }\n'
const sink = (more = '') => `sinks:\n  orders:\n    source: { topics: [in], format: debezium-json }\n${more}`

test('fills in the defaults, whatever the line endings and with a byte order mark', async () => {
  expect(await load(`\ufeff${KAFKA}${sink()}`.replaceAll('\n', '\r\n'))).toMatchObject({
    state: { dir: './data', memory: 512 * 2 ** 20 },
    kafka: { group: 'upsink' },
    sinks: { orders: { strategy: { type: 'ADAPTIVE', high: 50, low: 40 }, 'on-error': 'stop' } },
  })
})

test('an alias is what its latest anchor was, with its variables expanded once', async () => {
  const content = `${KAFKA}sinks:
  a: &sink { source: { topics: [in], format: debezium-json }, key: &key ["$\${KEPT}"] }
  b: { <<: *sink, match: *key, key: &key [id] }
  c: { <<: *sink, key: *key }`
  expect((await load(content)).sinks).toMatchObject({
    b: { source: { topics: ['in'] }, match: [`\${KEPT}`], key: ['id'] },
    c: { key: ['id'] },
  })
  expect(await problemsOf('a: *b\nb: &b 1')).toEqual(['1: an alias comes before its anchor, or has none'])
})

test('a repeated key is refused with its line, and of very many problems the first are listed', async () => {
  expect(await problemsOf(`${KAFKA}${sink()}${KAFKA}`)).toEqual(['5: not valid YAML: Map keys must be unique'])
  const problems = await problemsOf(KAFKA + sink(Array.from({ length: 1200 }, (_, i) => `key${i}: 1\n`).join('')))
  expect(problems.slice(-2)).toEqual(['1004: key999: unknown key', 'And 200 more.'])
})

test('lists every problem at once, each with its line', async () => {
  const content = `state: { memory: 512 }
${KAFKA}sinks:
  orders:
    source: { topics: [in], format: debezium }
    key: id
    strategy: { type: ADAPTIVE, hi: 3 }
  other:
    source: { topics: [in], format: changelog-json }
    key: [id]
    colour: red
    destinations:
      out: { type: postgres, context: nowhere }
`
  expect(await problemsOf(content)).toEqual([
    expect.stringMatching(/^1: state.memory: expected a size with its unit/),
    expect.stringMatching(/^5: sinks.orders.source.format: there is no format "debezium"/),
    expect.stringMatching(/^6: sinks.orders.key: expected a list/),
    '7: sinks.orders.strategy.hi: unknown key',
    '11: sinks.other.colour: unknown key',
    expect.stringMatching(/^13: sinks.other.destinations.out.context: .*nowhere/),
  ])
})

test.each([
  ['    strategy: { type: MAP, high: 5 }', 'only to ADAPTIVE'],
  ['    strategy: { type: ADAPTIVE, high: 5, low: 5 }', 'must be below'],
  ['    key: [id]\n    columns: { drop: [id] }', 'id is not kept'],
  ['    key: [id]\n    columns: { rename: { id: n } }', 'call it n here'],
  ['    columns: { unmatched: [at] }', 'needs match: row'],
  ['    dead-letters: { topic: in }', 'own source'],
  ['    ttl: 5', 'duration with its unit'],
  ['server: { host: 0.0.0.0 }', 'needs server.token'],
  ['    key: [a]\n    key: [b]', 'not valid YAML'],
])('refuses %j', async (more, cause) => {
  expect(await problemsOf(KAFKA + sink(more))).toEqual([expect.stringContaining(cause)])
})

test("a variable's text stays text, unless the setting is a number", async () => {
  const content = `kafka:
  brokers: ["\${HOST:-localhost}:9092"]
  sasl: { mechanism: PLAIN, username: "\${NAME}", password: "\${PASSWORD}$\${KEPT}" }
server:
  port: \${PORT}
${sink()}`
  expect(await load(content, { NAME: '123', PASSWORD: '" # ${x}\ny: z', PORT: '80' })).toMatchObject({
    kafka: { brokers: ['localhost:9092'], sasl: { username: '123', password: '" # ${x}\ny: z${KEPT}' } },
    server: { port: 80 },
  })
  expect(await problemsOf(content, { PASSWORD: 'secret' })).toEqual([
    '3: the variable NAME is not set',
    '5: the variable PORT is not set',
  ])
})

test('a file in another encoding is named as such', async () => {
  expect(await problemsOf(Buffer.from(`\ufeff${KAFKA}`, 'utf16le'))).toEqual([expect.stringContaining('not UTF-8')])
})

test("a replay needs no broker, topic or destination's secret, but all else", async () => {
  const orders = (key: string) => `sinks:
  orders:
    source: { format: debezium-json }
    key: ["${key}"]
    destinations: { warehouse: { type: postgres, url: "\${UNSET}", table: orders } }
`
  expect((await load(orders('id'), {}, replayView())).sinks.orders.key).toEqual(['id'])
  await expect(load(orders(`\${KEY}`), {}, replayView())).rejects.toThrow(/:4:\d+: the variable KEY is not set$/)
})

test('reads lines that end in CR alone, and says what an empty file lacks', async () => {
  expect(Object.keys((await load(`# A comment\n${KAFKA}${sink()}`.replaceAll('\n', '\r'))).sinks)).toEqual(['orders'])
  expect(await problemsOf('')).toEqual([expect.stringMatching(/sinks: .*kafka/)])
})
