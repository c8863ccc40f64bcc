import fc from 'fast-check'
import { expect, test } from 'vitest'
import { limitPages, mergePages } from '../../src/reading/merge-pages.ts'
import { toArray } from '../support/scratch.ts'

async function* paged(keys: Buffer[], sizes: number[], ended: () => void) {
  try {
    for (let at = 0, i = 0; at < keys.length; at += sizes[i++ % sizes.length])
      yield keys.slice(at, at + sizes[i % sizes.length]).map((key) => ({ key }))
  } finally {
    ended()
  }
}

test('merged pages are the sorted keys of all streams up to the limit, and every stream is ended', async () => {
  const placed = fc.uniqueArray(fc.tuple(fc.string({ maxLength: 3 }), fc.nat(3)), {
    selector: ([key]) => key,
    size: 'medium',
  })
  const property = fc.asyncProperty(
    placed,
    fc.array(fc.nat(5)),
    fc.integer({ min: 1, max: 120 }),
    async (keys, sizes, limit) => {
      const sorted = (some: typeof keys) => some.map(([key]) => Buffer.from(key)).sort(Buffer.compare)
      let endedCount = 0
      const streams = [0, 1, 2, 3].map((stream) =>
        paged(sorted(keys.filter(([, place]) => place === stream)), [...sizes, 1], () => endedCount++),
      )
      const merged = (await toArray(limitPages(mergePages(streams), limit))).flat()
      expect(merged.map(({ key }) => key)).toEqual(sorted(keys).slice(0, limit))
      expect(endedCount).toBe(4)
    },
  )
  await fc.assert(property, { seed: 1 })
})
