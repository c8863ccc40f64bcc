import { expect, test } from 'vitest'
import { needOf, servingShard } from '../../src/reading/serving-shard.ts'

test('a standby answers for the present, and leaves the past to the owner', () => {
  const [owned, standby] = [{ index: 0 }, { index: 1 }]
  const shards: any = { isShared: true, runners: [{ local: owned }], readable: (i: number) => [owned, standby][i] }
  const servers = (...call: Parameters<typeof needOf>) => [0, 1].map((i) => servingShard(shards, needOf(...call), i))
  expect(servers('get', {})).toEqual([owned, standby])
  expect(servers('rows', { asOfMs: 5 })).toEqual([owned, undefined])
  expect(servers('diff', { sinceMs: 5 })).toEqual([owned, undefined])
})
