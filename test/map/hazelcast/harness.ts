import { randomUUID } from 'node:crypto'
import { onTestFinished } from 'vitest'
import { type CoordinationConfig, createCoordination } from '../../../src/coordination/index.ts'
import { type MapOptions, mapSchema } from '../../../src/map/config/schema.ts'
import { openHazelcastMap } from '../../../src/map/hazelcast/open.ts'
import { systemClock } from '../../../src/support/clock.ts'
import { settingsOf } from '../../connectors/hazelcast/harness.ts'
import { logInto } from '../../support/tables.ts'

export interface Opening {
  readonly name?: string
  readonly coordination?: CoordinationConfig
  readonly timeout?: string
}

/** A map with clients of its own, as another process would have. It is closed when the test ends. */
export async function openShared(members: string[], options: MapOptions = {}, opening: Opening = {}) {
  const { name = randomUUID(), timeout = '30s' } = opening
  const coordination = createCoordination(opening.coordination)
  const logs: any[] = []
  const environment = { name, baseDir: '.', clock: systemClock, log: logInto(logs), coordination }
  const config = mapSchema.parse({ ...options, engine: 'hazelcast' })
  const map = await openHazelcastMap<any, any>(config, settingsOf(members, { timeout }), environment)
  onTestFinished(() => map.close().finally(() => coordination.close()))
  return Object.assign(map, { logs, isElected: () => logs.some(({ msg }) => msg.includes('runs the map')) })
}

/** A database in memory. Each process's store is a view of it that notes who wrote. */
export class Database {
  readonly rows = new Map<unknown, unknown>()
  readonly writes: { by: string; entries: [unknown, unknown][] }[] = []
  failure: (key: unknown, value: unknown) => Error | undefined = () => undefined

  store(by = 'someone') {
    const write = (entries: [unknown, unknown][]) => {
      const failure = entries.map(([key, value]) => this.failure(key, value)).find(Boolean)
      if (failure) throw failure
      this.writes.push({ by, entries })
      for (const [key, value] of entries) value === undefined ? this.rows.delete(key) : this.rows.set(key, value)
    }
    return {
      load: (key: unknown) => this.rows.get(key),
      loadAllKeys: () => [...this.rows.keys()],
      storeAll: write,
      deleteAll: (keys: unknown[]) => write(keys.map((key) => [key, undefined])),
    }
  }
}
