import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import { beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest'
import { ExactNumber } from '../../src/changelog/values.ts'
import { type CoordinationConfig, createCoordination } from '../../src/coordination/index.ts'
import { withRestorePermit } from '../../src/coordination/restores.ts'
import { createLog } from '../../src/support/log.ts'

export const eventually = (check: () => unknown) => vi.waitFor(check, { timeout: 60_000, interval: 20 })
export const aborted = async (signal: AbortSignal) => void (signal.aborted || (await once(signal, 'abort')))

export function openClient(config: CoordinationConfig) {
  const client = createCoordination(config)
  onTestFinished(() => client.close())
  return client
}

/** What every engine must do. */
export function coordinationSuite(engine: () => CoordinationConfig) {
  let namespace: string
  beforeEach(() => {
    namespace = randomUUID()
  })
  const client = (more: CoordinationConfig = {}) => openClient({ ...engine(), namespace, ...more })

  describe('a fenced lock', () => {
    test('has one holder at a time, each with a higher fence', async () => {
      const fences: bigint[] = []
      let inside = 0
      const work = async ({ fence }: { fence: bigint }) => {
        expect(++inside).toBe(1)
        fences.push(fence)
        await sleep(1)
        inside--
      }
      const locks = [client(), client(), client()].map((each) => each.getLock('a'))
      await Promise.all(locks.flatMap((lock) => Array.from({ length: 15 }, () => lock.withLock(work))))
      expect(new Set(fences).size).toBe(45)
      expect(fences).toEqual(fences.toSorted((a, b) => Number(a - b)))
    })

    test('can be tried, and tells who holds it', async () => {
      const [mine, theirs] = [client().getLock('a'), client().getLock('a')]
      const hold = (await mine.tryLock())!
      expect([await theirs.tryLock(), await theirs.tryLock(30), await mine.tryLock()]).toEqual(Array(3).fill(undefined))
      expect([await theirs.isLocked(), await theirs.getFence(), hold.isHeld]).toEqual([true, hold.fence, true])
      await Promise.all([hold.release(), hold.release()])
      expect([await theirs.isLocked(), hold.isHeld, hold.signal.reason.code]).toEqual([false, false, 'STOPPED'])
      expect((await theirs.tryLock())!.fence).toBeGreaterThan(hold.fence)
    })

    test('passes over a waiter that gave up', async () => {
      const hold = await client().getLock('a').lock()
      const quitter = client()
        .getLock('a')
        .lock({ signal: AbortSignal.timeout(50) })
      await expect(quitter).rejects.toMatchObject({ name: 'TimeoutError' })
      const next = client().getLock('a').lock()
      await hold.release()
      expect((await next).isHeld).toBe(true)
    })

    test('is released when its task throws, and when its client closes', async () => {
      const first = client()
      await expect(first.getLock('a').withLock(() => Promise.reject(new Error('no')))).rejects.toThrow('no')
      const lock = first.getLock('a')
      const hold = await lock.lock()
      const refused = expect(lock.lock()).rejects.toMatchObject({ code: 'STOPPED' })
      await first.close()
      await refused
      expect(hold.isHeld).toBe(false)
      expect(await client().getLock('a').tryLock()).toBeDefined()
      await expect(lock.lock()).rejects.toMatchObject({ code: 'STOPPED' })
    })

    test('is lost when destroyed, and its fences go on rising', async () => {
      const other = client().getLock('a')
      let fence = 0n
      const task = client()
        .getLock('a')
        .withLock(async (hold) => {
          fence = hold.fence
          await other.destroy()
          await aborted(hold.signal)
        })
      await expect(task).rejects.toMatchObject({ code: 'LOCK_LOST' })
      expect((await other.lock()).fence).toBeGreaterThan(fence)
    })
  })

  describe('a semaphore', () => {
    test('never gives out more than it has', async () => {
      const semaphores = [client(), client()].map((each) => each.getSemaphore('s'))
      expect([await semaphores[0].init(3), await semaphores[1].init(9)]).toEqual([true, false])
      let out = 0
      const use = (permits: number, i: number) =>
        semaphores[i % 2].withPermits(permits, async () => {
          out += permits
          expect(out).toBeLessThanOrEqual(3)
          await sleep(2)
          out -= permits
        })
      await Promise.all([1, 2, 3, 1, 1, 2, 1, 3, 1, 1, 2, 2].map(use))
      const holds = await Promise.all([semaphores[0].acquire(2), semaphores[1].acquire()])
      expect([await semaphores[0].availablePermits(), await semaphores[0].tryAcquire()]).toEqual([0, undefined])
      await holds[0].release()
      expect(await semaphores[1].availablePermits()).toBe(2)
    })

    test('lets no small request pass a large one, and serves it when it grows', async () => {
      const semaphore = client({ semaphores: { s: 2 } }).getSemaphore('s')
      const first = await semaphore.acquire()
      const large = semaphore.acquire(2)
      await eventually(async () => expect(await semaphore.availablePermits()).toBe(0))
      expect(await semaphore.tryAcquire(1, 20)).toBeUndefined()
      await client().getSemaphore('s').setPermits(3)
      const second = await large
      await semaphore.setPermits(1)
      expect([first.isHeld, second.isHeld, await semaphore.availablePermits()]).toEqual([true, true, 0])
    })

    test('refuses what it can never serve', async () => {
      const semaphore = client().getSemaphore('s')
      await expect(semaphore.acquire()).rejects.toThrow(/no permits yet/)
      await semaphore.init(2)
      for (const permits of [3, 0, 1.5, Number.NaN]) {
        await expect(semaphore.acquire(permits)).rejects.toMatchObject({ code: 'CONFIG' })
        await expect(semaphore.tryAcquire(permits)).rejects.toMatchObject({ code: 'CONFIG' })
      }
      await expect(semaphore.tryAcquire(1, -1)).rejects.toMatchObject({ code: 'CONFIG' })
      expect(await semaphore.tryAcquire(2, 10_000)).toBeDefined()
    })

    test('refuses its waiters when destroyed, and can be made again', async () => {
      const semaphore = client().getSemaphore('s')
      await semaphore.init(2)
      const hold = await semaphore.acquire()
      const refused = expect(client().getSemaphore('s').acquire(2)).rejects.toThrow(/s@default was destroyed/)
      await eventually(async () => expect(await semaphore.availablePermits()).toBe(0))
      await semaphore.destroy()
      await Promise.all([refused, aborted(hold.signal)])
      expect([await semaphore.init(5), await semaphore.availablePermits()]).toEqual([true, 5])
    })

    test('limits restores across clients', async () => {
      let running = 0
      const restore = async () => {
        expect(++running).toBe(1)
        await sleep(5)
        return running--
      }
      const clients = [1, 2, 3].map(() => client({ semaphores: { 'restores@ops': 1 } }))
      const restores = clients.map((each) => withRestorePermit(each, restore, { log: createLog('silent') }))
      expect(await Promise.all(restores)).toEqual([1, 1, 1])
    })
  })

  describe('an atomic reference', () => {
    test('starts as null, compares by value and rounds no number', async () => {
      const [mine, theirs] = [client().getAtomicReference('r'), client().getAtomicReference('r')]
      const exact = { big: 2n ** 70n, fine: new ExactNumber('0.1000000000000000000001'), text: 'é 😀' }
      expect([await mine.get(), await mine.compareAndSet(1, 2)]).toEqual([null, false])
      expect(await mine.compareAndSet(null, { a: 1, b: [2] })).toBe(true)
      expect(await theirs.compareAndSet({ b: [new ExactNumber('2.0')], a: 1 }, exact)).toBe(true)
      expect(await mine.getAndSet('next')).toEqual(exact)
      await theirs.destroy()
      expect(await mine.get()).toBeNull()
    })

    test('loses no concurrent change', async () => {
      const references = [client(), client(), client()].map((each) => each.getAtomicReference<number>('r'))
      const add = references.flatMap((each) => [1, 2, 3, 4].map(() => each.alter((count) => (count ?? 0) + 1)))
      expect(new Set(await Promise.all(add)).size).toBe(12)
      expect(await references[0].get()).toBe(12)
    })

    test("makes a client's changes in their order, each once", async () => {
      const reference = client().getAtomicReference<number>('r')
      const seen: unknown[] = []
      await Promise.all(Array.from({ length: 30 }, (_, i) => reference.alter((last) => seen.push(last) && i)))
      expect(seen).toEqual([null, ...Array(29).keys()])
      await expect(reference.alter((async () => 1) as never)).rejects.toMatchObject({ code: 'CONFIG' })
      expect(await reference.get()).toBe(29)
    })

    test('takes a value up to its limit', async () => {
      const reference = client().getAtomicReference<string>('r')
      await reference.set('x'.repeat(2 ** 20 - 2))
      await expect(reference.set('x'.repeat(2 ** 20))).rejects.toMatchObject({ code: 'BAD_DATA' })
      expect((await reference.get())!.length).toBe(2 ** 20 - 2)
    })
  })

  describe('names', () => {
    test('give the same object again', () => {
      const one = client({ locks: ['placed@far'] })
      expect(one.getLock('a')).toBe(one.getLock('a@DEFAULT'))
      expect(one.getLock('placed')).toBe(one.getLock('placed@far'))
      expect(one.getSemaphore('a@g')).toBe(one.getSemaphore('a@g'))
      expect(one.getAtomicReference('a').name).toBe('a@default')
      for (const name of ['', '@g', 'a@', 'a@b@c', 'a@g/h', '\ud800'])
        expect(() => one.getLock(name)).toThrow(/object@group/)
    })

    test('keep groups, kinds, namespaces and look-alikes apart', async () => {
      const one = client({ semaphores: { a: 1 } })
      const locks = ['a', 'a@g', 'a/', 'a/permits', 'a%2F', 'ab', '😀'].map((name) => one.getLock(name))
      locks.push(client({ namespace: `${namespace}x` }).getLock('a'))
      const holds = await Promise.all([one.getSemaphore('a').tryAcquire(), ...locks.map((lock) => lock.tryLock())])
      expect(holds.every((hold) => hold?.isHeld)).toBe(true)
      await locks[0].destroy()
      expect(await Promise.all(locks.map((lock) => lock.isLocked()))).toEqual([false, ...Array(7).fill(true)])
    })
  })
}
