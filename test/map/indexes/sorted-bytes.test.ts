import fc from 'fast-check'
import { expect, it } from 'vitest'
import { SortedBytes } from '../../../src/map/indexes/sorted-bytes.ts'
import { ByteWriter } from '../../../src/support/bytes.ts'
import { SEEDED } from '../../changelog/json-arbitraries.ts'
import { seeded } from '../../support/scratch.ts'

function written(text: string) {
  const writer = new ByteWriter(1)
  writer.buffer(Buffer.from(text, 'latin1'))
  return writer
}

it('is a sorted set, as pages split and empty', () => {
  fc.assert(
    fc.property(fc.nat(), (seed) => {
      const random = seeded(seed)
      const someText = () =>
        'p'.repeat(random(20) === 0 ? 200 : 0) +
        Array.from({ length: random(300) === 0 ? 5000 : random(10) }, () => '\0\x01\x7f\x80\xff'[random(5)]).join('')
      const set = new SortedBytes()
      let model: string[] = []
      for (const keptShare of [0.9, 0.3, 0]) {
        const added = Array.from({ length: 2500 }, someText)
        added.push(...Array(40).fill(added[0]), ...Array.from({ length: 40 }, (_, i) => '\0'.repeat(40 - i)))
        for (const text of added.slice(-100)) set.delete(written(text))
        for (const text of added) set.add(written(text))
        model = [...new Set([...model, ...added])].sort()
        const count = Math.ceil(model.length * (1 - keptShare))
        const gone = model.splice(random(2) * random(model.length - count + 1), count)
        for (const text of [...gone, 'absent']) set.delete(written(text))
        for (const from of ['', someText(), model[0] ?? '']) {
          const right = [model.filter((text) => text >= from), model.filter((text) => text < from).reverse()]
          const found = [false, true].map((isDescending) => [...set.from(from, isDescending)])
          expect(JSON.stringify(found)).toBe(JSON.stringify(right))
        }
      }
      expect(set.sizeBytes).toBe(0)
    }),
    { ...SEEDED, numRuns: 6 },
  )
})
