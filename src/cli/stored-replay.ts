import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { Catalog } from '../materializer/catalog.ts'
import { newCounters } from '../materializer/counters.ts'
import type { ExplainedTable } from '../service/explain.ts'
import { DEFAULT_BUDGET_BYTES } from '../state/memory-budget.ts'
import { Shard } from '../state/shard.ts'
import { UpsinkError } from '../support/errors.ts'
import { createLog } from '../support/log.ts'
import { DEFAULT_SINK, REPLAY_FOLDER, withReplayShard } from './replay-state.ts'

/** Opens what `replay --state` has left, without the settings that it ran under. */
export async function withStoredReplay(dir: string, work: (table: ExplainedTable) => Promise<void>): Promise<void> {
  if (!existsSync(join(dir, REPLAY_FOLDER))) throw new UpsinkError('CONFIG', `${dir} holds no replay's state.`)
  await withReplayShard(dir, DEFAULT_BUDGET_BYTES, false, async (options) => {
    const shard = await Shard.open(options)
    try {
      // Reading takes the key, the match and each history's layout from the state.
      const catalog = new Catalog(shard.documents, DEFAULT_SINK, createLog('silent'))
      await work({ shard, catalog, counters: shard.documents.open('counters', newCounters()) })
    } finally {
      await shard.close()
    }
  })
}
