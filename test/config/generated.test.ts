import { readFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { parse } from 'yaml'
import { z } from 'zod'
import { fileJsonSchema } from '../../src/config/generated/json-schema.ts'
import { configReference } from '../../src/config/generated/reference.ts'

const STALE = 'the config has changed: run npm run docs'

test('the JSON Schema and the reference are those of the config as it is', async () => {
  const schema = `${JSON.stringify(fileJsonSchema(), undefined, 1)}\n`
  await expect(schema).toMatchFileSnapshot('../../docs/upsink.schema.json', STALE)
  await expect(configReference()).toMatchFileSnapshot('../../docs/reference.md', STALE)
})

test('the JSON Schema accepts a config with variables, and refuses mistakes', () => {
  const schema = z.fromJSONSchema(JSON.parse(JSON.stringify(fileJsonSchema())))
  const example = parse(readFileSync('examples/upsink.yaml', 'utf8'))
  const accepts = (sink: object) =>
    schema.safeParse({ ...example, sinks: { orders: { ...example.sinks.orders, ...sink } } }).success
  const postgres = { type: 'postgres', url: '${URL}', lanes: '${LANES}', window: { linger: '5s', bytes: '1MiB' } }
  expect(accepts({ ttl: '7d', strategy: { type: 'ADAPTIVE', high: 9 }, destinations: { postgres } })).toBe(true)
  const mistakes = [
    { mach: 'row' },
    { ttl: 7 },
    { ttl: '7MiB' },
    { source: { topics: ['t'], format: 'debezium' } },
    { destinations: { out: { type: 'function' } } },
    { destinations: { out: { ...postgres, topic: 't' } } },
  ]
  expect(mistakes.filter(accepts)).toEqual([])
})
