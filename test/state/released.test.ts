// version-1/ is a shard as release 0.1.0 left it on SIGKILL, after the messages of WRITTEN under the strategies named
// there. Every later release must open it whole. Never write it again: add a folder for each new version.

import { cpSync } from 'node:fs'
import { expect, test } from 'vitest'
import { STRATEGY_NAMES } from '../../strategies/index.ts'
import { event, PLACEHOLDER } from '../normalize/database.ts'
import { MemoryTopic } from '../support/memory-source.ts'
import { scratchDir, toArray } from '../support/scratch.ts'
import { feed, openTable, rowsOf } from '../support/tables.ts'

const SETTINGS = { key: ['shop'], onError: 'dead-letter' as const }
const creates = (shop: string, ...ids: number[]) => ids.map((id) => event('c', 100 + id, { id, shop, body: `é${id}` }))
const WRITTEN = {
  LEGACY: [event('t', 50, null), ...creates('a', 1, 2, 3), { value: 'rubbish' }],
  VALUE: creates('b', 4, 5, 6),
  MAP: creates('c', 7, 8, 9),
  ADAPTIVE: [
    event(
      'c',
      200,
      { id: 10, shop: 'd', body: PLACEHOLDER },
      { partition: 1, headers: { '__debezium.oldkey': { id: 1 } } },
    ),
  ],
}

test.each(STRATEGY_NAMES)('state of version 1 opens whole under %s', async (strategy) => {
  const dir = scratchDir()
  cpSync(new URL('version-1', import.meta.url), dir, { recursive: true })
  const table = await openTable(dir, { ...SETTINGS, strategy })
  expect((await rowsOf(table)).map(({ id }) => id)).toEqual([3, 6, 9])
  expect(await toArray(table.deadLetters.list())).toMatchObject([{ value: btoa('rubbish') }])

  const later = [
    event('c', 40, { id: 11, shop: 'e' }, { partition: 2 }),
    event('d', 200, { id: 1 }, { headers: { '__debezium.newkey': { id: 10 } } }),
    ...[3, 5, 6, 7, 9].map((id) => event('d', 300 + id, { id })),
  ]
  await feed(table, new MemoryTopic().send(...Object.values(WRITTEN).flat(), ...later), 'debezium-json')
  expect((await rowsOf(table)).map(({ shop, body }) => shop + body)).toEqual(['aé2', 'bé4', 'cé8', 'dé1'])
  expect(table.counters.value).toMatchObject({ liveRows: 4, unmatchedRetractions: 0, staleChanges: 1 })
  await table.shard.close()
})
