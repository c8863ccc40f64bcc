import { cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { firstValueFrom } from 'rxjs'
import { describe, expect, it } from 'vitest'
import { toArray } from '../support/scratch.ts'
import { FakeDestination } from './fake-destination.ts'
import { eventually, FakeHost, planOf, put, range, remove } from './fake-host.ts'

const STRANGER = ['{"id":99}', '{"id":99,"v":"theirs"}'] as const

/** A host whose rows 1 and 2 a destination has, and whose outbox is closed. */
async function delivered(destination = new FakeDestination()) {
  const host = new FakeHost()
  const outbox = await host.open(planOf(destination))
  host.commit(put(1, 'a'), put(2, 'b'))
  await outbox.settled()
  await outbox.close()
  return { host, destination }
}

describe('marks', () => {
  it('stores a versioned mark that names the state, the lane and the commit', async () => {
    const { host, destination } = await delivered()
    expect(JSON.parse([...destination.marks.values()][0])).toEqual({
      v: 1,
      state: 'state-1',
      shard: 0,
      lane: 0,
      sequence: 1,
      timeMs: host.entries[0].timeMs,
      conversation: expect.any(String),
      window: 1,
      done: 2,
      batch: 1,
    })
  })

  it("stops the sink at another state's mark, and writes nothing", async () => {
    const { destination } = await delivered()
    const other = Object.assign(new FakeHost(), { stateId: 'state-2' })
    const outbox = await other.open(planOf(destination))
    other.commit(put(1, 'z'))
    expect(await firstValueFrom(outbox.stopped$)).toMatchObject({
      code: 'STATE_LOST',
      message: expect.stringContaining('--rebuild orders'),
    })
    await expect(outbox.settled()).rejects.toMatchObject({ code: 'STATE_LOST' })
    expect(destination.history()).toEqual(['1=a', '2=b'])
  })

  it.each([0, 1, 3])('stops a restored state that has made %i other commits since', async (count) => {
    const { host, destination } = await delivered()
    cpSync(host.dir, `${host.dir}.backup`, { recursive: true })
    const before = await host.open(planOf(destination))
    host.commit(put(3, 'c'))
    await before.settled()
    await before.close()

    Object.assign(host, { dir: `${host.dir}.backup`, entries: host.entries.slice(0, 1), released: 1 })
    host.durable$.next(1)
    destination.isDown = true
    const outbox = await host.open(planOf(destination))
    for (const id of range(count)) host.commit(put(10 + id, 'other'))
    destination.isDown = false
    expect(await firstValueFrom(outbox.stopped$)).toMatchObject({ code: 'STATE_LOST' })
  })

  it('refuses to open on a journal that ends before what was delivered', async () => {
    const { host, destination } = await delivered()
    host.durable$.next(0)
    await expect(host.open(planOf(destination))).rejects.toMatchObject({ code: 'STATE_LOST' })
  })

  it('refuses to open a damaged ledger', async () => {
    const { host, destination } = await delivered()
    const path = join(host.dir, 'replica', 'ledger.json')
    writeFileSync(path, readFileSync(path, 'utf8').replace('"cursor":1', '"cursor":0'))
    await expect(host.open(planOf(destination))).rejects.toMatchObject({ code: 'STATE_DAMAGED' })
  })

  it('stops the sink when another writer has fenced it', async () => {
    const { host, destination } = await delivered()
    const outbox = await host.open(planOf(destination))
    await outbox.settled()
    await destination.connect(destination.applied[0].writer)
    host.commit(put(1, 'z'))
    expect(await firstValueFrom(outbox.stopped$)).toMatchObject({ code: 'CONFLICT' })
  })

  it('stops the sink when the ledger cannot be written', async () => {
    const { host, destination } = await delivered()
    const outbox = await host.open(planOf(destination))
    rmSync(host.dir, { recursive: true })
    host.commit(put(1, 'z'))
    expect(await firstValueFrom(outbox.stopped$)).toMatchObject({ code: 'DISK' })
    expect(destination.history()).toEqual(['1=a', '2=b'])
  })

  it('stops only the destination at a mark of a later release', async () => {
    const { host, destination } = await delivered()
    destination.marks.set(' 0 0', '{"v":2}')
    const outbox = await host.open(planOf(destination))
    await expect(outbox.settled()).rejects.toMatchObject({ code: 'DESTINATION' })
  })
})

describe('fills', () => {
  it('leaves the rows that an existing table has, for a new sink and for a destination added later', async () => {
    const [first, later] = [new FakeDestination(), new FakeDestination()]
    for (const destination of [first, later]) destination.table().set(...STRANGER)
    const { host } = await delivered(first)
    const outbox = await host.open(planOf(first), planOf(later, { name: 'later' }))
    await outbox.settled()
    for (const destination of [first, later]) expect(destination.contents()).toEqual([...host.contents(), STRANGER[1]])
    expect(outbox.status()).toMatchObject({ replica: { counters: { fills: 0 } }, later: { counters: { fills: 1 } } })
  })

  it('follows a fill with no gap, goes on after a restart, and sends no row twice', async () => {
    const host = new FakeHost()
    host.commit(...range(300).map((id) => put(id, 1)))
    const destination = new FakeDestination()
    const plan = planOf(destination, { memoryBytes: 8000, batch: { count: 30, bytes: 9999 } })
    destination.afterWrite = () => (destination.isDown = destination.applied.length === 4)
    const first = await host.open(plan)
    await eventually(() => destination.isDown)
    host.commit(put(0, 2), remove(299), put(300, 2))
    await first.close()
    destination.isDown = false
    const second = await host.open(plan)
    await second.settled()
    expect(destination.history()).toEqual([...range(300).map((id) => `${id}=1`), '0=2', '299=gone', '300=2'])
    await second.close()
    expect(readdirSync(join(host.dir, 'replica'))).toEqual(['ledger.json'])
  })

  it('keeps no journal for a new destination that has never been up', async () => {
    const host = new FakeHost()
    host.commit(put(1, 'a'))
    const destination = Object.assign(new FakeDestination(), { isDown: true })
    const outbox = await host.open(planOf(destination))
    host.commit(put(1, 'b'))
    expect(host.released).toBe(2)
    destination.isDown = false
    await outbox.settled()
    expect(destination.history()).toEqual(['1=b'])
  })

  it('levels a destination that was left out of a run', async () => {
    const { host, destination } = await delivered()
    const without = await host.open()
    host.commit(remove(1), put(3, 'c'))
    expect([host.released, readdirSync(host.dir)]).toEqual([2, []])
    await without.close()
    await (await host.open(planOf(destination))).settled()
    expect(destination.history()).toEqual(['1=a', '2=b', '1=gone', '3=c'])
  })

  it('levels a destination that is restored from a backup while it runs', async () => {
    const { host, destination } = await delivered()
    const backup = structuredClone({ tables: destination.tables, marks: destination.marks })
    const outbox = await host.open(planOf(destination))
    host.commit(remove(1), put(3, 'c'))
    await outbox.settled()
    Object.assign(destination, backup)
    host.commit(put(4, 'd'))
    await outbox.settled()
    expect(destination.contents()).toEqual(host.contents())
  })

  it('fills a table at a new address, and deletes nothing there', async () => {
    const { host } = await delivered()
    const moved = new FakeDestination()
    moved.table().set(...STRANGER)
    await (await host.open(planOf(moved, { address: 'elsewhere' }))).settled()
    expect(moved.contents()).toEqual([...host.contents(), STRANGER[1]])
  })

  it.each(['exactly-once', 'at-least-once'] as const)(
    '%s: a rebuild catches up, and then levels',
    async (guarantee) => {
      const { host: old, destination } = await delivered(new FakeDestination(guarantee))
      let catchUp = () => {}
      const caughtUp = new Promise<void>((resolve) => (catchUp = resolve))
      const host = Object.assign(new FakeHost(), { stateId: 'state-2', isRebuilt: true, caughtUp: () => caughtUp })
      const first = await host.open(planOf(destination))
      host.commit(put(2, 'older'))
      await eventually(() => first.status().replica.state === 'filling')
      await first.close()
      const second = await host.open(planOf(destination, { lanes: 2 }))
      host.commit(put(2, 'b'), put(3, 'c'))
      catchUp()
      await second.settled()
      await second.close()
      expect(destination.history()).toEqual(['1=a', '2=b', '1=gone', '3=c'])
      expect(destination.applied.at(-1)?.id).toMatch(/^state-2\./)
      if (guarantee !== 'exactly-once') return
      await expect((await old.open(planOf(destination))).settled()).rejects.toMatchObject({ code: 'STATE_LOST' })
    },
  )

  it('resyncs a destination that cannot be listed with the whole table and the deletes that were waiting', async () => {
    const { host, destination } = await delivered(new FakeDestination('at-least-once', { canList: false }))
    const outbox = await host.open(planOf(destination))
    await outbox.pause('replica')
    host.commit(remove(1))
    await outbox.resync('replica')
    await outbox.resume('replica')
    await outbox.settled()
    expect(destination.history()).toEqual(['1=a', '2=b', '1=gone', '2=b'])
    await expect(toArray(outbox.verify('replica'))).rejects.toMatchObject({ code: 'CONFIG' })
  })

  it('has nothing to fill while the sink has no key', async () => {
    const host = Object.assign(new FakeHost(), { isRebuilt: true })
    const { shape } = host
    host.shape = undefined
    const destination = new FakeDestination()
    const outbox = await host.open(planOf(destination))
    host.commit()
    await outbox.settled()
    host.shape = shape
    host.commit(put(1, 'a'))
    await outbox.settled()
    expect(destination.history()).toEqual(['1=a'])
  })
})

describe('verify and resync', () => {
  it('list and mend what differs, in less memory than the table takes', async () => {
    const host = new FakeHost()
    const destination = new FakeDestination()
    const outbox = await host.open(planOf(destination, { memoryBytes: 60_000 }))
    host.commit(...range(1500).map((id) => put(id, id)))
    await outbox.settled()
    destination.table().delete('{"id":1}')
    destination.table().set('{"id":2}', '{"id":2,"v":"wrong"}').set('{"id":3}', '{"v":3.0,"id":3}')
    destination.table().set('{"id":-1}', '{"id":-1}')
    expect((await toArray(outbox.verify('replica'))).sort((a, b) => a.kind.localeCompare(b.kind))).toEqual([
      { kind: 'different', key: '{"id":2}', expected: '{"id":2,"v":2}', found: '{"id":2,"v":"wrong"}' },
      { kind: 'extra', key: '{"id":-1}', found: '{"id":-1}' },
      { kind: 'missing', key: '{"id":1}', expected: '{"id":1,"v":1}' },
    ])
    await outbox.resync('replica')
    await outbox.settled()
    expect(destination.history().slice(1500).sort()).toEqual(['-1=gone', '1=1', '2=2'])
    expect(await toArray(outbox.verify('replica'))).toEqual([])
  })

  it('does not take changes on their way for differences, and still finds a true one', async () => {
    const { host, destination } = await delivered()
    const outbox = await host.open(planOf(destination))
    host.commit(...range(20).map((id) => put(id, 0)), put('odd', 0))
    await outbox.settled()
    destination.table().set('{"id":"odd"}', '{"id":"odd","v":"wrong"}')
    let v = 0
    destination.whileListing = async () => {
      host.commit(...range(25).map((id) => ((id + v) % 7 ? put(id, v) : remove(id))))
      if (++v % 3 === 0) await outbox.settled()
    }
    expect(await toArray(outbox.verify('replica'))).toMatchObject([{ key: '{"id":"odd"}' }])
  })

  it('shows what a paused destination lacks, and says so if it cannot be reached', async () => {
    const { host, destination } = await delivered()
    const outbox = await host.open(planOf(destination))
    await outbox.pause('replica')
    host.commit(put(3, 'c'))
    expect(await toArray(outbox.verify('replica'))).toMatchObject([{ kind: 'missing', key: '{"id":3}' }])
    destination.isDown = true
    await expect(toArray(outbox.verify('replica'))).rejects.toMatchObject({ code: 'DESTINATION' })
  })
})
