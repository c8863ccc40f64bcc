import fc from 'fast-check'
import { expect, test } from 'vitest'
import { identityOf, jsonData, jsonOf, keyData, partitionOf, placedKey } from '../../../connectors/hazelcast/data.ts'
import { library } from '../../../connectors/hazelcast/library.ts'
import { putAllMessage, writeEntry } from '../../../connectors/hazelcast/put-all.ts'
import { encodeKeyPart } from '../../../src/changelog/key.ts'
import { readNetChanges, writeNetChange } from '../../../src/changelog/net-changes.ts'
import { ANY_KEY, encodeAnyKey } from '../../../src/map/keys.ts'
import { ByteWriter } from '../../../src/support/bytes.ts'

const edge = fc.constantFrom(
  2n ** 63n - 1n,
  2n ** 63n,
  -(2n ** 63n),
  -(2n ** 63n) - 1n,
  '\ud800',
  '\ud801',
  '1',
  'true',
)
const key = fc.oneof(edge, fc.bigInt(), fc.string({ unit: 'binary' }), fc.jsonValue()).filter((value) => value !== null)

test('a key comes back as it went', () => {
  fc.assert(
    fc.property(key, (given) => {
      const encoded = encodeAnyKey(given)
      const data = keyData(ANY_KEY, encoded)
      const back = encodeKeyPart(String(jsonOf(data)), false)
      expect([back, identityOf(keyData(ANY_KEY, back))]).toEqual([encoded, identityOf(data)])
    }),
    { seed: 1, numRuns: 500 },
  )
})

test('a placed key lies in its partition', () => {
  for (const partition of [0, 1, 270]) expect(partitionOf(placedKey('a', partition, 271), 271)).toBe(partition)
})

test("a bulk write is the bytes that the client's own codec gives", () => {
  const spelled = (message: any) => {
    message.setCorrelationId(7)
    return message.toBuffer()
  }
  fc.assert(
    fc.property(fc.array(fc.tuple(key, fc.json())), (entries) => {
      const out = new ByteWriter()
      for (const [given, row] of entries) writeNetChange(out, encodeAnyKey(given), undefined, Buffer.from(row))
      const puts = readNetChanges(out.written()).map((change) => ({ key: keyData(ANY_KEY, change.key), change }))
      const frames = new ByteWriter()
      for (const put of puts) writeEntry(frames, put.key, put.change)
      const pairs = puts.map(({ key: data, change }): [any, any] => [data, jsonData(change.row!)])
      expect(spelled(putAllMessage('é', frames.written()))).toEqual(
        spelled(library().MapPutAllCodec.encodeRequest('é', pairs, false)),
      )
    }),
    { seed: 1 },
  )
})
