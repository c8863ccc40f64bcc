import { join } from 'node:path'
import type { Logger } from 'pino'
import type { ParsedConfig } from '../config/schema.ts'
import type { WritableMap } from '../map/map.ts'
import type { StandaloneMapStatus } from '../map/standalone/kept-map.ts'
import type { MemoryBudget } from '../state/memory-budget.ts'
import type { Clock } from '../support/clock.ts'

/** A map under `maps`, on either engine. */
export interface ServedMap extends WritableMap {
  status(): StandaloneMapStatus
  close(): Promise<void>
}

export interface MapOpening {
  readonly config: ParsedConfig
  readonly name: string
  /** The folder of all state. */
  readonly stateDir: string
  readonly budget: MemoryBudget
  readonly clock: Clock
  readonly log: Logger
}

export async function openMap({ config, name, stateDir, budget, clock, log }: MapOpening): Promise<ServedMap> {
  const { StandaloneMap } = await import('../map/standalone/standalone-map.ts')
  // No sink's name starts with a dot.
  const dir = join(stateDir, '.maps', name)
  return StandaloneMap.open(config.maps[name], { name, dir, baseDir: config.baseDir, root: config, budget, clock, log })
}
