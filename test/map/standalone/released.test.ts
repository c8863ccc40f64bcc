import { cpSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { contents, NotingStore, Site, settle } from './harness.ts'

/** Its map had set a to 1 and b to 2 and stored them, and had then, in an outage, set a to 3 and removed b, and crashed. */
test('a disk of version 1 opens with its entries, and delivers what its store and its target lack', async () => {
  const [site, dr] = await Site.some(2)
  const store = new NotingStore({ a: 1, b: 2 })
  cpSync(new URL('../../state/version-1-map', import.meta.url), join(site.dir, '.maps/m'), { recursive: true })
  site.settings = { ...site.settings, 'map-store': { 'class-name': store, 'write-delay-seconds': 3600 } }
  await dr.start()
  await dr.map.set('b', 2)
  await site.start({ dr })
  expect(await contents(site.map)).toEqual({ a: 3 })
  await settle(site, dr)
  expect([store.writes, await contents(dr.map)]).toEqual([['store a=3', 'delete b'], { a: 3 }])
})
