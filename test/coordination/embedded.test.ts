import { expect, test } from 'vitest'
import { createCoordination } from '../../src/coordination/index.ts'
import { coordinationSuite, openClient } from './suite.ts'

coordinationSuite(() => ({}))

test('serves thousands of waiters in the order they came', async () => {
  const lock = openClient({}).getLock('crowded')
  const order: number[] = []
  await Promise.all(Array.from({ length: 3000 }, (_, i) => lock.withLock(() => order.push(i))))
  expect(order).toEqual([...Array(3000).keys()])
})

test('holds thousands of locks at once', async () => {
  const client = openClient({})
  for (let order = 0; order < 5000; order++) await client.getLock(`order ${order}`).tryLock()
  expect([await client.getLock('order 7').isLocked(), await client.getLock('order').isLocked()]).toEqual([true, false])
})

test.each([
  [{ etcd: { endpoints: ['http://me:secret@127.0.0.1:2379'] } }, /^etcd.endpoints.0: expected an address[^@]*$/],
  [{ etcd: { endpoints: ['127.0.0.1:2379'], username: 'me' } }, /username and password go together/],
  [{ etcd: { endpoints: ['http://127.0.0.1:2379'], tls: {} } }, /would not use it/],
  [{ 'session-ttl': '4s', heartbeat: '3s' }, /^heartbeat: expected at most half/],
  [{ locks: ['a@x', 'a@y'] }, /listed twice/],
  [{ semaphores: { 'a@': 1 } }, /^semaphores.a@: expected object or object@group/],
])('refuses the config %j', (config, message) => {
  expect(() => createCoordination(config)).toThrow(message)
})
