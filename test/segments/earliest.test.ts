import { expect, test } from 'vitest'
import { mergePages } from '../../src/reading/merge-pages.ts'
import { put } from '../outbox/fake-host.ts'
import { toArray } from '../support/scratch.ts'
import { Host } from './harness.ts'

test('a refusal of several shards names a time that they all serve', async () => {
  const hosts = [new Host(), new Host(), new Host()]
  for (const [id, host] of hosts.entries()) {
    host.pass([100, 300, 200][id])
    host.release(host.commit(put(id, 'a')))
    host.pass(1000)
  }
  const shards = await Promise.all(hosts.map((host) => host.segments()))
  const scan = (asOfMs: number) => toArray(mergePages(shards.map((shard) => shard.pages({}, asOfMs))))
  const { earliestMs } = await scan(0).catch((error) => error)
  expect((await scan(earliestMs)).flat()).toHaveLength(3)
})
