import fc from 'fast-check'
import { expect, test } from 'vitest'
import { lastPut, putInteger, putText, SPARE_BYTES } from '../../../connectors/formats/avro/putting.ts'
import { JsonReader } from '../../../src/changelog/json-reader.ts'
import { viewOf } from '../../../src/support/bytes.ts'
import { SEEDED } from '../../changelog/json-arbitraries.ts'

const scannedHash = (json: string) => new JsonReader().reset(Buffer.from(json)).skipValue()

test('an integer is put as String spells it, with the hash of a scan', () => {
  const round = fc.tuple(fc.integer({ min: -9, max: 9 }), fc.nat(15), fc.integer({ min: -1, max: 1 }))
  const integers = fc.oneof(
    fc.maxSafeInteger(),
    fc.integer(),
    fc.nat(10 ** 5),
    round.map(([a, power, b]) => a * 10 ** power + b),
  )
  fc.assert(
    fc.property(integers, (value) => {
      const out = Buffer.alloc(SPARE_BYTES)
      const hash = putInteger(value, viewOf(out), 0)
      expect([out.toString('latin1', 0, lastPut.end), hash]).toEqual([String(value), scannedHash(String(value))])
    }),
    { ...SEEDED, numRuns: 2000 },
  )
})

test('a text is put between quotes, with the hash of a scan and what it needs', () => {
  fc.assert(
    fc.property(fc.oneof(fc.string(), fc.string({ unit: 'binary' }), fc.string({ unit: 'binary-ascii' })), (text) => {
      const from = Buffer.from(`"é\\${text}`)
      const out = Buffer.alloc(from.length + SPARE_BYTES)
      const hash = putText(viewOf(from), 4, from.length, viewOf(out), 0)
      expect([out.toString('utf8', 0, lastPut.end), hash]).toEqual([`"${text}"`, scannedHash(JSON.stringify(text))])
      expect(lastPut).toMatchObject({
        isAscii: Buffer.byteLength(text) === text.length,
        needsEscapes: JSON.stringify(text) !== `"${text}"`,
      })
    }),
    SEEDED,
  )
})
