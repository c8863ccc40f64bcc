import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { z } from 'zod'
import { checkFormatOptions, formatOptionsShape } from '../../../connectors/formats/config.ts'
import { formatNames, guessFormat, registerFormat } from '../../../connectors/formats/index.ts'
import { damaged, SEEDED } from '../../changelog/json-arbitraries.ts'
import { message, openFormat } from './harness.ts'
import { SAMPLES } from './samples.ts'

describe.each(Object.keys(SAMPLES))('%s', (name) => {
  test('is guessed, and is named when it refuses the others', async () => {
    const { decode } = await openFormat(name)
    expect(guessFormat(message(SAMPLES[name]))).toBe(name)
    for (const [other, sample] of Object.entries(SAMPLES)) {
      // A bare row is a flattened one too.
      if (other === name || (other === 'upsert-json' && name === 'debezium-flat-json'))
        expect(decode(sample)).toHaveLength(1)
      else expect(() => decode(sample, { id: 1 })).toThrow(`seems to be ${other}`)
    }
    expect(() => decode(Buffer.from([0, 0, 0, 0, 1, 2]))).toThrow(/seems to be debezium-avro/)
  })

  test('meets damage only with BAD_DATA, accepts only JSON, and is not changed by it', async () => {
    const { decode } = await openFormat(name)
    const [sample, key] = [JSON.stringify(SAMPLES[name]), '{"id":1}']
    const expected = decode(sample, key)
    fc.assert(
      fc.property(damaged(fc.constant(sample)), damaged(fc.constant(key)), (value, otherKey) => {
        try {
          decode(value, otherKey)
          JSON.parse(value.toString())
        } catch (error) {
          expect(error).toMatchObject({ code: 'BAD_DATA' })
        }
        expect(decode(sample, key)).toEqual(expected)
      }),
      { ...SEEDED, numRuns: 500 },
    )
  })
})

describe('a registered format', () => {
  registerFormat('pipes', {
    style: 'cdc',
    types: { price: 'decimal(6,2)' },
    *decode({ value, headers }) {
      for (const line of String(value).split(';')) {
        const [op, id, price] = line.split('|')
        yield { op: op as any, row: { id: BigInt(id), price }, key: ['id'], table: String(headers[0][1]) }
      }
    },
  })

  test('gives its plain objects as changes', async () => {
    const { decode } = await openFormat('pipes')
    expect(decode('+I|9007199254740993|1.5;-D|2|3', null, { table: 'goats' })).toEqual([
      { op: '+I', row: { id: 9007199254740993n, price: '1.50' }, key: ['id'], table: 'goats' },
      { op: '-D', row: { id: 2, price: '3.00' }, key: ['id'], table: 'goats' },
    ])
  })

  test.each(['+I|one|1', 'put|1|1'])('makes bad data of %s', async (value) => {
    const { decode } = await openFormat('pipes')
    expect(() => decode(value, null, { table: 't' })).toThrow(expect.objectContaining({ code: 'BAD_DATA' }))
  })

  test('has a name of its own', () => {
    expect(formatNames()).toContain('pipes')
    expect(() => registerFormat('canal-json', { decode: () => [] })).toThrow(/already/)
  })
})

test.each<[any, string, RegExp]>([
  [{ format: 'debezium' }, 'format', /expected one of .*debezium-json/],
  [{ format: 'canal-json', placeholder: 'x' }, 'placeholder', /does not apply to canal-json/],
  [{ format: 'upsert-avro' }, 'registry', /needs a registry/],
  [{ format: 'upsert-avro', registry: { url: 'localhost:8081' } }, 'registry.url', /http/],
  [{ format: 'upsert-avro', registry: { url: 'http://r', username: 'u' } }, 'registry.username', /needs password/],
  [{ format: 'ogg-json', types: { a: 'money' } }, 'types.a', /no column type/],
])('the options %j are refused at %s', (options, path, cause) => {
  const { error } = z.strictObject(formatOptionsShape).superRefine(checkFormatOptions).safeParse(options)
  expect(error?.issues.map((issue) => [issue.path.join('.'), issue.message])).toEqual([
    [path, expect.stringMatching(cause)],
  ])
})
