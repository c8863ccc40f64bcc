import fc from 'fast-check'
import { expect, it } from 'vitest'
import { NativeMemory, nativeBytesOfProcess } from '../../../src/map/store/native-memory.ts'
import { SEEDED } from '../../changelog/json-arbitraries.ts'

it('keeps what a Map keeps, in bounded memory', () => {
  const length = fc.oneof(fc.nat(300), fc.nat(60_000), fc.constant(300_000))
  fc.assert(
    fc.property(fc.array(fc.tuple(fc.nat(12), length), { minLength: 100 }), (writes) => {
      const memory = new NativeMemory()
      const model = new Map<number, { slot: number; bytes: Buffer }>()
      for (const [i, [key, length]] of writes.entries()) {
        if (model.has(key)) memory.free(model.get(key)!.slot)
        const bytes = Buffer.alloc(length + 2, `${i},`)
        model.set(key, { slot: memory.add(bytes, 1, length + 1), bytes: bytes.subarray(1, -1) })
        expect(memory.sizeBytes).toBeLessThan(2 * memory.liveBytes + 2 ** 21)
      }
      for (const { slot, bytes } of model.values()) expect(memory.read(slot).equals(bytes)).toBe(true)
      memory.clear()
      expect([memory.sizeBytes, nativeBytesOfProcess()]).toEqual([0, 0])
    }),
    { ...SEEDED, numRuns: 15 },
  )
})
