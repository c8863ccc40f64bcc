import fc from 'fast-check'
import { expect, test } from 'vitest'
import { SortedKeys } from '../../src/state/sorted-keys.ts'
import { viewOf } from '../../src/support/bytes.ts'

const key = fc.array(fc.constantFrom(0, 1, 127, 255), { maxLength: 7 }).map((bytes) => Buffer.from(bytes))

test('keys come in byte order, whichever is asked for first', () => {
  fc.assert(
    fc.property(
      fc.uniqueArray(key, { selector: (one) => one.toString('hex'), maxLength: 300, size: 'max' }),
      fc.nat(300),
      (keys, rank) => {
        const sorted = new SortedKeys()
        for (const one of keys) sorted.add(viewOf(one), 0, one.length)
        keys.sort(Buffer.compare)
        expect(sorted.at(rank)).toEqual(keys[rank])
        expect(keys.map((_, i) => sorted.at(i)?.toString('hex'))).toEqual(keys.map((one) => one.toString('hex')))
      },
    ),
    { seed: 1, numRuns: 60 },
  )
})
