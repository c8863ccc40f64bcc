import { expect, it } from 'vitest'
import { planRoutes, type Routes } from '../../src/outbox/routing.ts'
import { FakeDestination } from './fake-destination.ts'
import { type PlanChanges, planOf } from './fake-host.ts'

const routesOf = (endpoints: string[], changes: PlanChanges, previous?: Routes) =>
  planRoutes(planOf(Object.assign(new FakeDestination(), { endpoints }), changes), previous)
const moved = (before: readonly unknown[], after: readonly unknown[]) =>
  before.filter((one, at) => one !== after[at]).length

it('has a lane for each endpoint, or for each host, by default', () => {
  const endpoints = ['http://b:1', 'http://a:2', 'http://a:1']
  expect(routesOf(endpoints, {})).toMatchObject({ lanes: 3, endpoints: endpoints.toSorted() })
  expect(routesOf(endpoints, { placement: 'per-jvm' })).toMatchObject({
    lanes: 2,
    endpoints: ['http://a:1', 'http://b:1'],
  })
  expect(routesOf([], {})).toMatchObject({ lanes: 1, endpoints: [] })
})

it('routes by hash whatever came before', () => {
  expect(routesOf(['a', 'b'], { lanes: 4 }, routesOf(['b'], { lanes: 3 }))).toEqual(routesOf(['a', 'b'], { lanes: 4 }))
})

it('moves only what it must under the path service', () => {
  const routing = 'path-service'
  const three = routesOf(['b', 'c'], { routing, lanes: 3 })
  const four = routesOf(['b', 'c'], { routing, lanes: 4 }, three)
  expect(moved(three.paths, four.paths)).toBe(64)
  expect(four.paths.filter((lane) => lane === 3)).toHaveLength(64)
  expect(moved(three.endpoints, four.endpoints)).toBe(0)
  expect(moved(four.paths, routesOf(['b', 'c'], { routing, lanes: 3 }, four).paths)).toBe(64)

  const wider = routesOf(['a', 'b', 'c'], { routing, lanes: 4 }, four)
  expect([moved(four.paths, wider.paths), moved(four.endpoints, wider.endpoints)]).toEqual([0, 1])
  expect(routesOf(['c', 'b', 'a'], { routing, lanes: 4 }, wider)).toEqual(wider)
})
