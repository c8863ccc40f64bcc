import { cpSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep, setImmediate as turn } from 'node:timers/promises'
import { describe, expect, it } from 'vitest'
import type { QualityOfService } from '../../src/outbox/plan.ts'
import { seeded, toArray } from '../support/scratch.ts'
import { FakeDestination } from './fake-destination.ts'
import { FakeHost, planOf, put, range, remove } from './fake-host.ts'

const SEEDS = Number(process.env.UPSINK_SEEDS ?? 2)

interface Scenario {
  readonly qos: QualityOfService
  readonly hasRejections?: boolean
  readonly hasExpiry?: boolean
  readonly hasResyncs?: boolean
}

/** Commits while the destination fails in every way and the outbox is killed and given other options. Then it heals. */
async function simulate(seed: number, { qos, hasRejections, hasExpiry, hasResyncs }: Scenario) {
  const random = seeded(seed)
  const host = new FakeHost()
  const destination = new FakeDestination(qos === 'exactly-once' ? qos : 'at-least-once')
  destination.rejects = (row) => Boolean(hasRejections) && JSON.parse(row).v % 23 === 0
  let isHealed = false
  const misbehave = async () => {
    for (let turns = random(4); turns > 0; turns--) await turn()
    if (!isHealed && random(12) === 0) throw new Error('connection reset')
  }
  destination.beforeWrite = destination.afterWrite = misbehave

  /** What a killed outbox goes on to do reaches neither the destination nor the journal. */
  async function start() {
    let isDead = false
    const deadly = () => {
      if (isDead) throw new Error('killed')
    }
    const connections: { close(): Promise<void> }[] = []
    const plan = planOf(
      {
        guarantee: destination.guarantee,
        rows: destination.rows,
        async connect(writer) {
          deadly()
          const connection = await destination.connect(writer)
          connections.push(connection)
          return { ...connection, write: async (batch) => deadly() ?? connection.write(batch) }
        },
      },
      {
        qos,
        onError: 'dead-letter',
        lanes: 1 + random(4),
        routing: random(2) ? 'hash' : 'path-service',
        batch: { count: 2 + random(20), bytes: 200 + random(2000) },
        memoryBytes: 1000 * (1 + random(20)),
        quotaBytes: random(2) ? 3000 : 2 ** 30,
        terms: { onExpiry: 'redirect' },
      },
    )
    const view: FakeHost = Object.create(host, { dir: { value: host.dir } })
    view.release = (sequence) => void (isDead || host.release(sequence))
    view.deadLetter = async (letter) => void (isDead || (await host.deadLetter(letter)))
    const outbox = await view.open(plan)
    async function kill() {
      const copy = join(host.dir, '..', `outbox-${random(2 ** 30)}`)
      // The copy is of one moment unless a file operation that is under way ends meanwhile.
      for (let isCopied = false; !isCopied; ) {
        Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2)
        try {
          cpSync(host.dir, copy, { recursive: true })
          isCopied = true
        } catch {
          rmSync(copy, { recursive: true, force: true })
        }
      }
      isDead = true
      host.dir = copy
      await Promise.all([...connections.map((connection) => connection.close()), outbox.close()])
    }
    return Object.assign(outbox, { kill })
  }

  /** Each key's versions in order, by `v`. A delete's is the `v` that it removed, and a half. */
  const versions = new Map<number, number[]>(range(40).map((id) => [id, []]))
  let outbox = await start()
  let next = 1
  for (let step = 0; step < 120; step++) {
    const ids = new Set(range(random(10)).map(() => random(versions.size)))
    const edits = [...ids].map((id) => {
      const own = versions.get(id)!
      const isDelete = Number.isInteger(own.at(-1)) && random(4) === 0
      own.push(isDelete ? own.at(-1)! + 0.5 : next++)
      return isDelete ? remove(id) : put(id, own.at(-1), hasExpiry && random(2) ? random(6) : undefined)
    })
    host.commit(...edits)
    await (random(3) ? turn() : sleep(2))
    const event = random(40)
    if (event < 4) destination.isDown = event === 0
    else if (event < 8) {
      await (event < 7 ? outbox.kill() : outbox.close())
      outbox = await start()
    } else if (event === 8) await outbox.pause('replica')
    else if (event < 14) await outbox.resume('replica')
    else if (event === 14 && hasResyncs) await outbox.resync('replica')
  }
  isHealed = true
  destination.isDown = false
  await outbox.resume('replica')
  await outbox.settled()
  const differences = await toArray(outbox.verify('replica'))
  await outbox.close()

  expect(host.released).toBe(host.entries.length)
  expect(host.holds.size).toBe(0)
  expect(destination.openConnections).toBe(0)
  const contents = new Map<string, unknown>()
  for (const { id, changes } of destination.offered) {
    if (qos === 'at-least-once') expect(changes, `the batch ${id}`).toEqual(contents.get(id) ?? changes)
    contents.set(id, changes)
  }
  return { host, destination, versions, differences }
}

/** Fails if a key went backwards, or had a change twice other than in a batch that a receiver can tell for a repeat. */
function checkHistory(destination: FakeDestination, { dropsRepeats = false, allowsRedundantDeletes = false } = {}) {
  const lastBatches = new Map<string, number>()
  const latest = new Map<string, { v: number; isLive: boolean }>()
  for (const { id, changes } of destination.applied) {
    const [conversation, sequence] = id.split(':')
    if (dropsRepeats && Number(sequence) <= (lastBatches.get(conversation) ?? 0)) continue
    lastBatches.set(conversation, Number(sequence))
    for (const { key, row } of changes) {
      const { v, isLive } = latest.get(key) ?? { v: 0, isLive: false }
      if (row) expect(JSON.parse(row).v, `${key} in the batch ${id}`).toBeGreaterThan(v)
      else expect(isLive || allowsRedundantDeletes, `${key} deleted twice, in the batch ${id}`).toBe(true)
      latest.set(key, { v: row ? JSON.parse(row).v : v, isLive: Boolean(row) })
    }
  }
}

describe.each(range(SEEDS))('seed %i', (seed) => {
  it('exactly once: nothing is lost, repeated or reordered, and each previous row is what was there', async () => {
    const { host, destination } = await simulate(seed, { qos: 'exactly-once' })
    expect(destination.contents()).toEqual(host.contents())
    checkHistory(destination)
    const held = new Map<string, string | undefined>()
    for (const { key, previous, row } of destination.applied.flatMap(({ changes }) => changes)) {
      expect(previous).toBe(held.get(key))
      held.set(key, row)
    }
    expect(host.logs.filter(({ msg }) => /mark|Filling/.test(msg))).toEqual([])
  })

  it('at least once: a receiver that drops repeats by their sequence gets each change once', async () => {
    const { host, destination } = await simulate(seed, { qos: 'at-least-once' })
    expect(destination.contents()).toEqual(host.contents())
    checkHistory(destination, { dropsRepeats: true })
  })

  it('at most once: nothing comes twice', async () => {
    const { destination } = await simulate(seed, { qos: 'at-most-once' })
    expect(destination.applied.length).toBeGreaterThan(0)
    checkHistory(destination, { allowsRedundantDeletes: true })
  })

  it('resyncs at any moment repeat nothing', async () => {
    const { host, destination, differences } = await simulate(seed, { qos: 'exactly-once', hasResyncs: true })
    expect(destination.contents()).toEqual(host.contents())
    expect(differences).toEqual([])
    checkHistory(destination)
  })

  it.each(['exactly-once', 'at-least-once'] as const)(
    '%s: each row that differs was rejected or expired',
    async (qos) => {
      const { host, destination, differences } = await simulate(seed, { qos, hasRejections: true, hasExpiry: true })
      checkHistory(destination, { dropsRepeats: qos === 'at-least-once', allowsRedundantDeletes: true })
      const letters = host.deadLetters.map(({ value }) => value)
      expect(letters.length).toBeGreaterThan(0)
      for (const { key, expected } of differences) {
        // A delete that never expires is lost only with the insert that it follows.
        expect(letters, `the key ${key}`).toContain(expected ?? 'no extra row')
      }
    },
  )
})

it('the check of the history catches a repeat and a reordering', () => {
  for (const versions of [
    [1, 1],
    [2, 1],
  ]) {
    const destination = new FakeDestination()
    for (const v of versions) {
      destination.applied.push({ writer: {} as any, id: `c:${v}`, changes: [{ key: '{"id":1}', row: `{"v":${v}}` }] })
    }
    expect(() => checkHistory(destination)).toThrow()
  }
})
