import avro from 'avsc'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { countAt, lastCount } from '../../../connectors/formats/avro/bytes.ts'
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
      expect({ isAscii: lastPut.highBits === 0, needsEscapes: lastPut.escapes !== 0 }).toEqual({
        isAscii: Buffer.byteLength(text) === text.length,
        needsEscapes: JSON.stringify(text) !== `"${text}"`,
      })
    }),
    SEEDED,
  )
})

test('a count is read as avsc wrote it, and never from past the end', () => {
  const long = avro.Type.forSchema('long')
  const counts = fc.tuple(fc.integer({ min: -(2 ** 51), max: 2 ** 51 }), fc.nat(51))
  fc.assert(
    fc.property(counts, fc.uint8Array({ maxLength: 5 }), ([wide, shift], after) => {
      const count = Math.floor(wide / 2 ** shift)
      const own = long.toBuffer(count)
      const view = viewOf(Buffer.concat([own, after]))
      expect([countAt(view, 0, view.byteLength), lastCount.end]).toEqual([count, own.length])
      expect(() => countAt(view, 0, own.length - 1)).toThrow('the message ends before its schema does')
    }),
    { ...SEEDED, numRuns: 1000 },
  )
})
