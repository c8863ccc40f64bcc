import { Subject } from 'rxjs'
import { expect, test, vi } from 'vitest'
import { nearCacheSchema } from '../../src/map/config/near-cache.ts'
import { ANY_KEY, encodeAnyKey } from '../../src/map/keys.ts'
import { nearCached } from '../../src/near-cache/near-cached.ts'
import { systemClock } from '../../src/support/clock.ts'
import { UpsinkError } from '../../src/support/errors.ts'
import { logInto } from '../support/tables.ts'

test('a near cache that has missed changes starts afresh, and caches again', async () => {
  let [events$, value] = [new Subject(), 1]
  const map: any = {
    events: () => (events$ = new Subject()),
    addEntryListener: async () => ({ remove: async () => undefined }),
    stats: () => ({}),
  }
  const environment: any = { clock: systemClock, log: logInto(), baseDir: '.' }
  const cached = await nearCached(map, nearCacheSchema.parse({}), environment, {
    shape: () => ANY_KEY,
    encodeKey: encodeAnyKey,
    isLocal: () => false,
    fetch: async () => Buffer.from(String(value)),
    revive: (found) => found,
  })
  for (const hits of [1, 2]) {
    await vi.waitFor(() => expect(cached.stats().nearCache.isInUse).toBe(true), 20_000)
    expect([await cached.get('a'), await cached.get('a'), cached.stats().nearCache.hits]).toEqual([value, value, hits])
    value++
    events$.error(new UpsinkError('EXPIRED', 'Those changes are no longer kept.'))
    expect(cached.stats().nearCache.isInUse).toBe(false)
  }
})
