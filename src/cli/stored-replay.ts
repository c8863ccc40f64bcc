import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { DEFAULT_THRESHOLDS } from '../../strategies/adaptive.ts'
import { Catalog } from '../materializer/catalog.ts'
import { newCounters } from '../materializer/counters.ts'
import type { TableSettings } from '../materializer/settings.ts'
import type { ExplainedTable } from '../service/explain.ts'
import { DEFAULT_BUDGET_BYTES } from '../state/memory-budget.ts'
import { Shard } from '../state/shard.ts'
import { UpsinkError } from '../support/errors.ts'
import { createLog } from '../support/log.ts'
import { REPLAY_FOLDER, withReplayShard } from './replay-state.ts'

/** Reading takes the key, the match and each history's layout from the state. */
const UNKNOWN_SETTINGS: TableSettings = {
  key: undefined,
  match: undefined,
  columns: {},
  strategy: { type: 'ADAPTIVE', ...DEFAULT_THRESHOLDS },
  ttlMs: undefined,
}

/** Opens what `replay --state` has left, without the settings that it ran under. */
export async function withStoredReplay(dir: string, work: (table: ExplainedTable) => Promise<void>): Promise<void> {
  if (!existsSync(join(dir, REPLAY_FOLDER))) throw new UpsinkError('CONFIG', `${dir} holds no replay's state.`)
  await withReplayShard(dir, DEFAULT_BUDGET_BYTES, false, async (options) => {
    const shard = await Shard.open(options)
    try {
      const catalog = new Catalog(shard.documents, UNKNOWN_SETTINGS, createLog('silent'))
      await work({ shard, catalog, counters: shard.documents.open('counters', newCounters()) })
    } finally {
      await shard.close()
    }
  })
}
