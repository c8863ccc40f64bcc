import { expect, test } from 'vitest'
import { Space } from '../../src/state/spaces.ts'
import { STRATEGY_NAMES } from '../../strategies/index.ts'
import { MemoryTopic } from '../support/memory-source.ts'
import { scratchDir, seeded } from '../support/scratch.ts'
import { openTable, pipelineOf, recordCounts, rowsOf } from '../support/tables.ts'
import { interleave, simulate } from './database.ts'

const SEEDS = Array.from({ length: 2 * Number(process.env.UPSINK_TEST_RUNS ?? 15) }, (_, seed) => seed)
const byId = (rows: any[]) => rows.toSorted((a, b) => a.id - b.id)

test.each([[undefined], [['email']]])(
  'key %j: the table equals the database through key changes, TOAST, truncates, resends and restarts',
  async (key) => {
    for (const seed of SEEDS) {
      const below = seeded(seed)
      const { rows, sent } = simulate(below, 120, 3)
      const unread = interleave(below, sent)
      const [dir, topic] = [scratchDir({ inMemory: true }), new MemoryTopic()]
      while (unread.length > 0) {
        topic.send(...unread.splice(0, 20 + below(150))).batchSize = 1 + below(40)
        const table = await openTable(dir, {
          key,
          strategy: STRATEGY_NAMES[below(4)],
          memoryBytes: below(4) ? 2 ** 26 : 10_000,
        })
        const pipeline = await pipelineOf(table, topic, 'debezium-json', false)
        const running = pipeline.run()
        await pipeline.caughtUp({ leavesHeld: true }).catch((error) => expect.fail(`seed ${seed}: ${error.message}`))
        pipeline.stop()
        await running
        if (unread.length === 0) {
          expect(byId(await rowsOf(table)), `seed ${seed}`).toEqual(byId(rows))
          expect(table.counters.value.liveRows, `seed ${seed}`).toBe(rows.length)
          expect((await recordCounts(table))[Space.heldMessage], `seed ${seed}`).toBeUndefined()
        }
        await table.shard.close()
      }
    }
  },
)
