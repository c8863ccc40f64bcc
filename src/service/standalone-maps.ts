import { join } from 'node:path'
import type { Logger } from 'pino'
import { stringifyValue, type Value } from '../changelog/values.ts'
import type { ParsedConfig } from '../config/schema.ts'
import type { Coordination } from '../coordination/coordination.ts'
import { ANY_KEY, encodeAnyKey } from '../map/keys.ts'
import type { WritableMap } from '../map/map.ts'
import type { EventLog } from '../map/standalone/event-log.ts'
import type { StandaloneMapStatus } from '../map/standalone/kept-map.ts'
import type { MemoryBudget } from '../state/memory-budget.ts'
import type { Clock } from '../support/clock.ts'
import type { Key } from './key-values.ts'

/** A map under `maps`, on either engine. */
export interface ServedMap extends WritableMap {
  /** @internal */
  readonly eventLog: Pick<EventLog, 'follow'>
  status(): StandaloneMapStatus
  /** Resolves once its store and its WAN targets have all its writes, where it keeps them until then. */
  delivered?(): Promise<void>
  close(): Promise<void>
}

export interface MapOpening {
  readonly config: ParsedConfig
  readonly name: string
  /** The folder of all state. */
  readonly stateDir: string
  readonly budget: MemoryBudget
  readonly coordination: Coordination
  readonly clock: Clock
  readonly log: Logger
}

export async function openMap({
  config,
  name,
  stateDir,
  budget,
  coordination,
  clock,
  log,
}: MapOpening): Promise<ServedMap> {
  if (config.maps[name].engine === 'hazelcast') {
    const { openHazelcastMap } = await import('../map/hazelcast/open.ts')
    return openHazelcastMap(config.maps[name], config.hazelcast, {
      name,
      baseDir: config.baseDir,
      coordination,
      clock,
      log,
    })
  }
  const { StandaloneMap } = await import('../map/standalone/standalone-map.ts')
  // No sink's name starts with a dot.
  const dir = join(stateDir, '.maps', name)
  const environment = { name, dir, baseDir: config.baseDir, root: config, budget, clock, log }
  const map = await StandaloneMap.open(config.maps[name], environment)
  const nearCache = config.maps[name]['near-cache']
  if (!nearCache?.['cache-local-entries']) return map
  const { nearCached } = await import('../near-cache/near-cached.ts')
  return nearCached<Value, Key, typeof map>(map, nearCache, environment, {
    shape: () => ANY_KEY,
    encodeKey: encodeAnyKey,
    isLocal: () => true,
    fetch: (key) =>
      map.get(key).then((value) => (value === undefined ? undefined : Buffer.from(stringifyValue(value)))),
    revive: (value) => value,
  })
}
