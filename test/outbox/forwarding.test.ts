import { describe, expect, it } from 'vitest'
import { NO_TYPES } from '../../src/changelog/columns.ts'
import { RetryLater } from '../../src/outbox/destination.ts'
import { FakeDestination } from './fake-destination.ts'
import { eventually, FakeHost, type PlanChanges, planOf, put, range, remove } from './fake-host.ts'

async function running(changes: PlanChanges = {}, destination = new FakeDestination()) {
  const host = new FakeHost()
  const outbox = await host.open(planOf(destination, changes))
  return { host, destination, outbox, status: () => outbox.status().replica }
}

async function paused(changes: PlanChanges = {}, destination = new FakeDestination()) {
  const parts = await running(changes, destination)
  await parts.outbox.pause('replica')
  const drain = () => parts.outbox.resume('replica').then(() => parts.outbox.settled())
  return { ...parts, drain }
}

describe('windows', () => {
  it('merges a backlog by key, keeping the first previous row and the last row', async () => {
    const { host, destination, outbox } = await running()
    host.commit(put(1, 'a'), put(2, 'a'))
    await outbox.settled()
    await outbox.pause('replica')
    host.commit(put(1, 'b'), remove(2), put(3, 'b'))
    host.commit(put(1, 'c'), remove(3))
    await outbox.resume('replica')
    await outbox.settled()
    expect(destination.applied[1].changes).toEqual([
      { key: '{"id":1}', previous: '{"id":1,"v":"a"}', row: '{"id":1,"v":"c"}' },
      { key: '{"id":2}', previous: '{"id":2,"v":"a"}', row: undefined },
    ])
  })

  it.each([
    [{ count: 4, bytes: 9999 }, [4, 4, 2]],
    [{ count: 99, bytes: 60 }, [3, 3, 3, 1]],
    [{ count: 99, bytes: 1 }, Array(10).fill(1)],
  ])('cuts batches at %o', async (batch, sizes) => {
    const { host, destination, outbox } = await running({ batch })
    host.commit(...range(10).map((id) => put(id + 1, 'a')))
    await outbox.settled()
    expect(destination.applied.map(({ changes }) => changes.length)).toEqual(sizes)
  })

  it('lingers until the batch is full, its time is up, or someone waits for it', async () => {
    const { host, destination, outbox } = await running({ lingerMs: 2000, batch: { count: 2, bytes: 9999 } })
    const lingering = () => eventually(() => host.sleeps.splice(0).includes(2000))
    host.commit(put(1, 'a'))
    await lingering()
    expect(destination.offered).toEqual([])
    host.commit(put(2, 'a'))
    await eventually(() => destination.applied.length === 1)
    host.commit(put(3, 'a'))
    await lingering()
    host.nowMs += 2000
    await eventually(() => destination.applied.length === 2)
    host.commit(put(4, 'a'))
    await lingering()
    await outbox.settled()
    expect(destination.applied.map(({ changes }) => changes.length)).toEqual([2, 1, 1])
  })

  it('lets a window grow past a batch while the sink catches up', async () => {
    let catchUp = () => {}
    const caughtUp = new Promise<void>((resolve) => (catchUp = resolve))
    const [host, destination] = [Object.assign(new FakeHost(), { caughtUp: () => caughtUp }), new FakeDestination()]
    await host.open(planOf(destination, { batch: { count: 1, bytes: 9999 } }))
    host.commit(put(1, 'a'), put(2, 'a'))
    await eventually(() => host.sleeps.includes(10_000))
    host.commit(put(1, 'b'))
    catchUp()
    await eventually(() => destination.applied.length === 2)
    expect(destination.history()).toEqual(['1=b', '2=a'])
  })

  it('writes nothing for commits that change nothing, and lets them be trimmed', async () => {
    const { host, destination } = await running()
    for (const _ of range(3)) host.commit()
    await eventually(() => host.released === 3)
    expect(destination.offered).toEqual([])
  })
})

describe('outages', () => {
  it('backs off as the policy says, or for as long as it is asked to', async () => {
    const { host, destination, outbox, status } = await running({
      retry: { baseMs: 10, multiplier: 3, maxMs: 50, jitter: 0 },
    })
    destination.beforeWrite = () => {
      if (destination.offered.length === 4) throw new RetryLater('busy', 700)
      if (destination.offered.length < 5) throw new Error('disk full')
    }
    host.commit(put(1, 'a'))
    await outbox.settled()
    expect(host.sleeps.filter((ms) => ms !== 1000)).toEqual([10, 30, 50, 700])
    expect(status()).toMatchObject({ state: 'running', counters: { failures: 4 }, lastError: { message: 'busy' } })
  })

  it('holds up no other destination, and keeps the journal for the one that is down', async () => {
    const host = new FakeHost()
    const [up, down] = [new FakeDestination(), Object.assign(new FakeDestination(), { isDown: true })]
    const outbox = await host.open(planOf(up), planOf(down, { name: 'down' }))
    host.commit(put(1, 'a'))
    await outbox.settled('replica')
    expect(outbox.status().down).toMatchObject({ state: 'retrying', delivered: 0, backlog: { commits: 1 } })
    expect(host.released).toBe(0)
    down.isDown = false
    await eventually(() => host.released === 1)
    expect(down.contents()).toEqual(host.contents())
  })

  it('closes while a write never ends', async () => {
    const { host, destination, outbox } = await running()
    destination.beforeWrite = () => new Promise(() => {})
    host.commit(put(1, 'a'))
    await eventually(() => destination.offered.length)
    const waiting = expect(outbox.settled()).rejects.toMatchObject({ code: 'STOPPED' })
    await outbox.close()
    await waiting
    expect(destination.openConnections).toBe(0)
  })

  it('gives up a batch that was sent at most once', async () => {
    const { host, destination, outbox, status } = await running({ qos: 'at-most-once' })
    destination.beforeWrite = () => (destination.offered.length === 1 ? Promise.reject(new Error('reset')) : undefined)
    await outbox.delivered(host.commit(put(1, 'a')))
    await outbox.delivered(host.commit(put(2, 'a')))
    expect([destination.history(), status().counters.abandoned, destination.marks.size]).toEqual([['2=a'], 1, 0])
  })

  it('stays paused over a restart', async () => {
    const { host, destination, outbox } = await paused()
    host.commit(put(1, 'a'))
    await outbox.close()
    const restarted = await host.open(planOf(destination))
    expect([restarted.status().replica.state, destination.openConnections]).toEqual(['paused', 0])
    await expect(restarted.resume('other')).rejects.toMatchObject({ code: 'CONFIG' })
    await restarted.resume('replica')
    await restarted.settled()
    expect(destination.history()).toEqual(['1=a'])
  })
})

describe('rejected rows', () => {
  const edits = range(200).map((id) => put(id, id === 50 || id === 51 ? 'bad' : 'good'))

  it('become dead letters, and the rest of their batch goes through once', async () => {
    const { host, destination, outbox, status } = await running({ onError: 'dead-letter' })
    destination.rejects = (row) => row.includes('bad')
    await outbox.delivered(host.commit(...edits))
    expect(host.deadLetters).toEqual(
      [50, 51].map((id) => ({ key: `{"id":${id}}`, value: `{"id":${id},"v":"bad"}`, cause: 'a bad row' })),
    )
    expect(status().counters).toMatchObject({ written: 198, rejected: 2 })
    expect(destination.offered.length).toBeLessThan(40)
  })

  it('stop their destination under on-error: stop, until it is resumed', async () => {
    const { host, destination, outbox, status } = await running()
    destination.rejects = (row) => row.includes('bad')
    await expect(outbox.delivered(host.commit(...edits))).rejects.toThrow(
      /replica .* rejects the row {"id":50}: a bad row/,
    )
    expect(status()).toMatchObject({ state: 'stopped', lastError: { code: 'REJECTED' } })
    destination.rejects = () => false
    await outbox.resume('replica')
    await outbox.settled()
    expect(destination.history()).toHaveLength(200)
  })
})

describe('time-to-live', () => {
  it.each([
    [{}, ['1=none', '3=long']],
    [{ defaultTtlMs: 50 }, ['3=long']],
    [{ defaultTtlMs: 500 }, ['1=none', '3=long']],
    [{ defaultTtlMs: 50, overridesTtl: true }, []],
    [{ defaultTtlMs: 500, overridesTtl: true }, ['1=none', '2=short', '3=long']],
    [{ defaultTtlMs: -1, overridesTtl: true }, ['1=none', '3=long']],
    [{ defaultTtlMs: 50, onExpiry: 'always-forward' as const }, ['1=none', '2=short', '3=long']],
  ])('under %o', async (terms, history) => {
    const { host, destination, drain, status } = await paused({ terms })
    host.commit(put(1, 'none'), put(2, 'short', 10), put(3, 'long', 1000))
    host.nowMs += 100
    await drain()
    expect([destination.history(), status().counters.expired]).toEqual([history, 3 - history.length])
  })

  it('keeps a change that stands for an earlier one which has not expired', async () => {
    const { host, destination, drain } = await paused()
    host.commit(put(1, 'a'))
    host.commit(put(1, 'b', 0))
    await drain()
    expect(destination.history()).toEqual(['1=b'])
  })

  it('logs expired changes, or redirects them to a destination or the dead letters', async () => {
    const parked = new FakeDestination('at-least-once')
    const expire = async (terms: PlanChanges['terms']) => {
      const { host, drain } = await paused({ terms, redirects: new Map([['park', parked]]) })
      host.commit(put(1, 'a', 0), put(2, 'a'))
      await drain()
      return host
    }
    expect((await expire({ onExpiry: 'log' })).logs).toContainEqual(
      expect.objectContaining({ key: '{"id":1}', level: 40 }),
    )
    expect((await expire({ onExpiry: 'redirect' })).deadLetters).toMatchObject([{ key: '{"id":1}' }])
    expect((await expire({ onExpiry: 'redirect', errorHandling: 'park' })).deadLetters).toEqual([])
    expect([parked.history(), parked.openConnections]).toEqual([['1=a'], 0])
  })

  it('sends a batch that may have arrived again whole, unless all of it has expired', async () => {
    for (const [ttlMs, history] of [
      [undefined, ['1=a', '2=a']],
      [20, []],
    ] as const) {
      const { host, destination, outbox } = await running({}, new FakeDestination('at-least-once'))
      destination.beforeWrite = () => {
        host.nowMs += 100
        if (destination.offered.length === 1) throw new Error('reset')
      }
      await outbox.delivered(host.commit(put(1, 'a', 10), put(2, 'a', ttlMs)))
      expect(destination.history()).toEqual(history)
    }
  })
})

describe('a changed config', () => {
  it.each([2 ** 30, 1])(
    'leaves stored changes their time-to-live and error handling (quota %i)',
    async (quotaBytes) => {
      const { host, destination, outbox } = await paused({ terms: { defaultTtlMs: 10, onExpiry: 'redirect' } })
      host.commit(put(1, 'old'))
      await outbox.close()
      const restarted = await host.open(planOf(destination, { quotaBytes, terms: { defaultTtlMs: 1000 } }))
      host.commit(put(2, 'new'))
      await eventually(() => quotaBytes > 1 || restarted.status().replica.counters.merges)
      host.nowMs += 100
      await restarted.resume('replica')
      await restarted.settled()
      expect([destination.history(), host.deadLetters]).toMatchObject([['2=new'], [{ key: '{"id":1}' }]])
    },
  )

  it('sends stored changes under their old prefix, and then fills the new table', async () => {
    const { host, destination, outbox } = await paused({ terms: { prefix: 'old_' } })
    host.commit(put(1, 'a'))
    await outbox.close()
    const restarted = await host.open(planOf(destination, { terms: { prefix: 'new_' } }))
    host.commit(put(2, 'b'))
    await restarted.resume('replica')
    await restarted.settled()
    expect([destination.contents('old_'), destination.contents('new_')]).toEqual([
      ['{"id":1,"v":"a"}'],
      host.contents(),
    ])
  })

  it('sends stored changes to the new address', async () => {
    const { host, outbox } = await paused({}, new FakeDestination('at-least-once'))
    host.commit(put(1, 'a'))
    await outbox.close()
    const moved = new FakeDestination('at-least-once')
    const restarted = await host.open(planOf(moved, { address: 'elsewhere' }))
    await restarted.resume('replica')
    await restarted.settled()
    expect(moved.history()).toEqual(['1=a'])
  })
})

describe('quotas', () => {
  it('merges a backlog of few keys, and so never holds the source', async () => {
    const { host, destination, outbox, status } = await running({ quotaBytes: 5000 })
    destination.beforeWrite = () => Promise.reject(new Error('down'))
    for (const v of range(40)) {
      host.commit(...range(10).map((id) => put(id, v)))
      await eventually(() => status().backlog.bytes <= 5000)
      expect(host.holds.size).toBe(0)
    }
    await eventually(() => host.released > 30)
    destination.beforeWrite = () => {}
    await outbox.settled()
    expect(destination.contents()).toEqual(host.contents())
  })

  it('holds the source if merging is not enough, also after a restart, until the backlog has drained', async () => {
    const changes = { quotaBytes: 5000, memoryBytes: 20_000 }
    const { host, destination, outbox, status } = await paused(changes)
    for (const part of range(4)) host.commit(...range(100).map((id) => put(100 * part + id, 'a')))
    await eventually(() => host.released === 4 && status().backlog.isHoldingSource)
    await outbox.close()
    const restarted = await host.open(planOf(destination, changes))
    expect([...host.holds]).toEqual([{ reason: expect.stringContaining('replica') }])
    await restarted.resume('replica')
    await restarted.settled()
    expect([host.holds.size, destination.history().length]).toEqual([0, 400])
  })
})

describe('lanes', () => {
  it('keeps each unit of order on one lane and one endpoint, and logs an overridden placement', async () => {
    const destination = Object.assign(new FakeDestination(), { endpoints: ['a:1', 'a:2', 'b:1'] })
    const changes = {
      lanes: 4,
      unitOfOrder: ['customer'],
      placement: 'per-jvm',
      placementOverride: 'forwarding.placement',
    } as const
    const { host, outbox } = await running(changes, destination)
    host.shape = { key: ['id', 'customer'], types: NO_TYPES }
    await outbox.delivered(host.commit(...range(300).map((id) => ({ put: { id, customer: `c${id % 30}` } }))))
    const places = destination.applied.flatMap(({ writer, changes }) =>
      changes.map(({ key }) => `${JSON.parse(key).customer} ${writer.lane} ${writer.endpoint}`),
    )
    expect([places.length, new Set(places).size]).toEqual([300, 30])
    expect(destination.applied.map(({ writer }) => writer.endpoint).sort()).toEqual(['a:1', 'a:1', 'b:1', 'b:1'])
    expect(host.logs).toContainEqual(expect.objectContaining({ placement: 'per-jvm', setting: 'forwarding.placement' }))
  })

  it('goes round an endpoint that is down, but only where marks keep the order', async () => {
    const destination = Object.assign(new FakeDestination(), { endpoints: ['down:1', 'up:1'] })
    const { host, outbox } = await running({}, destination)
    await outbox.delivered(host.commit(...range(50).map((id) => put(id, 'a'))))
    expect(destination.contents()).toEqual(host.contents())
    expect(destination.applied.map(({ writer }) => [writer.lane, writer.endpoint]).sort()).toEqual([
      [0, 'up:1'],
      [1, 'up:1'],
    ])
    const unmarked = await running({ qos: 'at-least-once' }, destination)
    await eventually(() => unmarked.outbox.status().replica.state === 'retrying')
  })

  it('sends on all lanes at once', async () => {
    const { host, destination, outbox } = await running({ lanes: 3 })
    destination.beforeWrite = () => eventually(() => destination.offered.length === 3)
    await outbox.delivered(host.commit(...range(50).map((id) => put(id, 'a'))))
    expect(destination.contents()).toEqual(host.contents())
  })

  it('stops a destination whose unit of order turns out not to be in the key', async () => {
    const { host, outbox } = await running({ lanes: 2, unitOfOrder: ['region'] })
    await expect(outbox.delivered(host.commit(put(1, 'a')))).rejects.toMatchObject({ code: 'DESTINATION' })
  })
})
