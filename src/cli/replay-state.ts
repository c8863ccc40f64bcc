import { DEFAULT_THRESHOLDS } from '../../strategies/adaptive.ts'
import { DEFAULT_FLOOD_COUNT } from '../pipeline/dead-letters.ts'
import type { SinkSettings } from '../pipeline/table.ts'
import { MemoryBudget } from '../state/memory-budget.ts'
import type { ShardOptions } from '../state/shard.ts'
import { StateFolder } from '../state/state-folder.ts'
import { systemClock } from '../support/clock.ts'

/** No sink of a service can have this name, so a replay never mixes its files into one's state. */
export const REPLAY_FOLDER = '_replay'
/** What errors call a replay's sink. */
export const SINK_NAME = 'replay'

export const DEFAULT_SINK: SinkSettings = {
  key: undefined,
  match: undefined,
  columns: {},
  strategy: { type: 'ADAPTIVE', ...DEFAULT_THRESHOLDS },
  ttlMs: undefined,
  onError: 'stop',
  floodCount: DEFAULT_FLOOD_COUNT,
}

/** Locks a state folder for work on its replay's shard. */
export async function withReplayShard(
  dir: string,
  memoryBytes: number,
  rebuild: boolean,
  work: (options: ShardOptions) => Promise<void>,
): Promise<void> {
  const folder = await StateFolder.open(dir)
  try {
    if (rebuild) await folder.resetShard(REPLAY_FOLDER, 0)
    const budget = new MemoryBudget(memoryBytes, 1)
    await work({ sink: SINK_NAME, dir: folder.shardDir(REPLAY_FOLDER, 0), budget, clock: systemClock })
  } finally {
    await folder.close()
  }
}
