import { randomUUID } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest'
import { coordinationSchema } from '../../src/coordination/config.ts'
import { checkCoordination } from '../../src/coordination/findings.ts'
import { withRestorePermit } from '../../src/coordination/restores.ts'
import { createLog } from '../../src/support/log.ts'
import { type Etcd, startEtcd } from '../services/etcd.ts'
import { freePort } from '../services/process.ts'
import { startRelay } from './relay.ts'
import { aborted, coordinationSuite, eventually, openClient } from './suite.ts'

let etcd: Etcd
beforeAll(async () => {
  etcd = await startEtcd()
})
afterAll(() => etcd.close())

const through = (url: string, more = {}) => openClient({ etcd: { endpoints: [url] }, ...more })
const direct = (more = {}) => through(etcd.endpoints[0], more)
const base64 = (text: string) => Buffer.from(text).toString('base64')

async function ownEtcd(options?: Parameters<typeof startEtcd>[0]) {
  const own = await startEtcd(options)
  onTestFinished(() => own.close())
  return own
}

coordinationSuite(() => ({ etcd: { endpoints: etcd.endpoints } }))

describe('sessions', () => {
  test.each([
    ['one group', ['a', 'b', 'c', 'd'], 5],
    ['four groups', ['a@g1', 'b@g2', 'c@g3', 'd@g4'], 20],
  ])('five clients with four locks in %s', async (_, names, sessions) => {
    const relay = await startRelay(etcd.endpoints[0])
    const settings = { namespace: randomUUID(), heartbeat: '100ms', 'session-ttl': '60s' }
    const startMs = performance.now()
    for (const client of [1, 2, 3, 4, 5].map(() => through(relay.url, settings))) {
      for (const name of names) client.getLock(name).lock().catch(String)
    }
    const beating = () => new Set(relay.bodiesOf('lease/keepalive').map(({ ID }) => ID))
    await eventually(() => {
      expect([beating().size, relay.bodiesOf('watch').length, relay.bodiesOf('kv/txn').length]).toEqual([
        sessions,
        sessions,
        20,
      ])
      expect(relay.bodiesOf('lease/keepalive').length).toBeGreaterThan(4 * sessions)
    })
    const periods = (performance.now() - startMs) / 100
    expect(relay.bodiesOf('lease/keepalive').length).toBeLessThanOrEqual(sessions * periods)
    // The waiters watch, and do not ask again.
    expect([relay.bodiesOf('lease/grant').length, relay.bodiesOf('kv/range').length]).toEqual([sessions, sessions])
  })

  test('a client that holds nothing ends its session and falls silent', async () => {
    const relay = await startRelay(etcd.endpoints[0])
    const lock = through(relay.url, { heartbeat: '100ms' }).getLock('idle')
    await lock.withLock(() => {})
    await eventually(() => expect(relay.calls.at(-1)!.path).toBe('lease/revoke'))
    await sleep(300)
    expect(relay.calls.at(-1)!.path).toBe('lease/revoke')
    expect((await lock.lock()).isHeld).toBe(true)
  })

  test('a holder that is cut off knows before the next one starts, and a waiter queues again', async () => {
    const relay = await startRelay(etcd.endpoints[0])
    const cutOff = through(relay.url, { 'session-ttl': '2s', timeout: '1m' }).getLock('cut')
    const hold = await cutOff.lock()
    const waiter = cutOff.lock()
    await eventually(() => expect(relay.bodiesOf('kv/txn').length).toBeGreaterThan(1))
    relay.fate = () => 'swallow'
    const next = await direct().getLock('cut').lock()
    expect([hold.isHeld, hold.signal.reason.code, next.fence > hold.fence]).toEqual([false, 'LOCK_LOST', true])
    relay.fate = () => 'pass'
    await next.release()
    expect((await waiter).fence).toBeGreaterThan(next.fence)
  })

  test('a frozen holder knows in its first statement', async () => {
    const hold = await direct({ 'session-ttl': '2s' }).getLock('frozen').lock()
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2000)
    expect([hold.isHeld, hold.signal.reason.code]).toEqual([false, 'LOCK_LOST'])
  })

  test('a revoked lease is a loss, and the client goes on with a new one', async () => {
    const relay = await startRelay(etcd.endpoints[0])
    const lock = through(relay.url).getLock('revoked')
    const hold = await lock.lock()
    await etcd.call('lease/revoke', { ID: relay.bodiesOf('kv/txn')[0].success[0].request_put.lease })
    await aborted(hold.signal)
    expect(hold.signal.reason.code).toBe('LOCK_LOST')
    expect((await lock.lock()).fence).toBeGreaterThan(hold.fence)
  })
})

describe('lost messages', () => {
  test('a change whose answer is lost is made once, even if another follows it', async () => {
    const relay = await startRelay(etcd.endpoints[0])
    const other = direct().getAtomicReference<number>('once')
    relay.fate = (path) => (path === 'kv/txn' && relay.bodiesOf(path).length === 1 ? 'lose-answer' : 'pass')
    relay.beforeHangUp = async () => void (await other.alter((count) => count! + 10))
    expect(
      await through(relay.url)
        .getAtomicReference<number>('once')
        .alter((count) => (count ?? 0) + 1),
    ).toBe(1)
    expect(await other.get()).toBe(11)
  })

  test('a claim that lands after it was given up is removed', async () => {
    const relay = await startRelay(etcd.endpoints[0])
    const client = through(relay.url)
    await client.getLock('keeps the session').lock()
    await client.getLock('late').withLock(() => {})
    await etcd.call('kv/txn', relay.bodiesOf('kv/txn')[1])
    expect((await direct().getLock('late').lock()).isHeld).toBe(true)
  })

  test('a release that fails is made up for', async () => {
    const relay = await startRelay(etcd.endpoints[0])
    const client = through(relay.url, { timeout: '1s', heartbeat: '100ms' })
    const [kept, hold] = [await client.getLock('kept').lock(), await client.getLock('stray').lock()]
    relay.fate = (path) => (path === 'kv/deleterange' ? 'swallow' : 'pass')
    await hold.release()
    relay.fate = () => 'pass'
    await direct().getLock('stray').lock()
    expect(kept.isHeld).toBe(true)
  })

  test('a silent etcd is an error that names it, and holds up no restore', async () => {
    const relay = await startRelay(etcd.endpoints[0])
    relay.fate = () => 'swallow'
    const client = through(relay.url, { timeout: '100ms' })
    const error = await client
      .getLock('a')
      .lock()
      .catch((thrown) => thrown)
    expect([error.code, error.message]).toEqual(['UNAVAILABLE', expect.stringContaining(relay.url)])
    const writes = await Promise.allSettled([1, 2, 3].map((value) => client.getAtomicReference('r').set(value)))
    expect([...new Set(writes.map((write: any) => write.reason))]).toMatchObject([{ code: 'UNAVAILABLE' }])
    expect(await withRestorePermit(client, async () => 'done', { log: createLog('silent') })).toBe('done')
  })
})

describe('clusters', () => {
  test('a lock and its waiter outlive the member that they talk to', async () => {
    const three = await ownEtcd({ members: 3 })
    const [first, second] = [1, 2].map(() => openClient({ etcd: { endpoints: three.endpoints } }).getLock('a'))
    const hold = await first.lock()
    const waiter = second.lock()
    await eventually(async () => expect((await three.call('lease/leases')).leases).toHaveLength(2))
    await three.members[0].stop()
    expect([await second.getFence(), hold.isHeld]).toEqual([hold.fence, true])
    await hold.release()
    expect((await waiter).fence).toBeGreaterThan(hold.fence)
  })

  test('a group can live on a cluster of its own, over TLS with a client certificate', async () => {
    const { endpoints, tls } = await ownEtcd({ tls: true })
    const client = direct({ groups: { far: { etcd: { endpoints, tls } } } })
    await Promise.all([client.getLock('x@far').lock(), client.getLock('x@near').lock()])
    const far = openClient({ etcd: { endpoints: endpoints.map((url) => new URL(url).host), tls } })
    const seen = [far, direct()].flatMap((each) => ['x@far', 'x@near'].map((name) => each.getLock(name).isLocked()))
    expect(await Promise.all(seen)).toEqual([true, false, false, true])
    await expect(through(endpoints[0], { timeout: '2s' }).getLock('x').lock()).rejects.toThrow(/self-signed/)
    const missing = openClient({ etcd: { endpoints, tls: { 'ca-file': `${tls['ca-file']}.missing` } } })
    await expect(missing.getLock('x').lock()).rejects.toMatchObject({ code: 'CONFIG' })
  })

  test('a user signs in, also when auth is turned on later and when the token is forgotten', async () => {
    const own = await ownEtcd()
    const as = (password: string, more = {}) =>
      openClient({ etcd: { endpoints: own.endpoints, username: 'app', password }, ...more }).getLock('a')
    const lock = as('right-secret')
    expect(await lock.isLocked()).toBe(false)
    for (const name of ['root', 'app']) {
      await own.call('auth/user/add', { name, password: 'right-secret' })
      await own.call('auth/role/add', { name })
      await own.call('auth/user/grant', { user: name, role: name })
    }
    const perm = { permType: 'READWRITE', key: base64('upsink/'), range_end: base64('upsink0') }
    await own.call('auth/role/grant', { name: 'app', perm })
    await own.call('auth/enable')
    const hold = await lock.lock()
    const waiter = as('right-secret').lock()
    await own.members[0].restart()
    await hold.release()
    expect((await waiter).fence).toBeGreaterThan(hold.fence)
    for (const refused of [
      as('wrong-secret'),
      as('right-secret', { namespace: 'other' }),
      through(own.endpoints[0]).getLock('a'),
    ]) {
      const error = await refused.lock().catch((thrown) => thrown)
      expect([error.code, error.message.includes('secret')]).toEqual(['CONFIG', false])
    }
  })
})

describe('check', () => {
  const findings = (config: object, used = { locks: [] as string[], semaphores: [] }) =>
    checkCoordination(
      coordinationSchema.parse({ namespace: randomUUID(), etcd: { endpoints: etcd.endpoints }, ...config }),
      used,
    )

  test('reports the quorum and its latency', async () => {
    expect(await findings({ locks: ['a', 'b@DEFAULT'], 'session-ttl': '10m' })).toEqual({
      reports: [
        expect.stringContaining('1 member and a quorum of 1'),
        expect.stringMatching(/latency .* is [\d.]+ ms/),
      ],
      warnings: [],
    })
  })

  test('warns of sessions in many groups, listed or in use, and of more groups than members', async () => {
    const namespace = randomUUID()
    await direct({ namespace }).getLock('a@live').lock()
    await direct({ namespace }).getAtomicReference('r@plain').set(1)
    const { warnings } = await findings(
      { namespace, 'session-ttl': '10m', semaphores: { 's@listed': 1 } },
      { locks: ['own'], semaphores: [] },
    )
    expect(warnings).toEqual([
      expect.stringContaining('spread over 3 groups (default, listed, live)'),
      expect.stringContaining('more groups (4) than members (1)'),
    ])
  })

  test('warns of an endpoint that does not answer', async () => {
    const dead = `http://127.0.0.1:${await freePort()}`
    const { warnings } = await findings({ etcd: { endpoints: [dead, ...etcd.endpoints] }, 'session-ttl': '10m' })
    expect(warnings).toEqual([expect.stringContaining(`${dead} does not answer`)])
  })
})
