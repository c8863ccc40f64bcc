import { randomUUID } from 'node:crypto'
import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { Cluster } from '../../../connectors/hazelcast/cluster.ts'
import { jsonData, partitionOf, stringData } from '../../../connectors/hazelcast/data.ts'
import { createHazelcastDestination } from '../../../connectors/hazelcast/destination.ts'
import { NO_TYPES } from '../../../src/changelog/columns.ts'
import { keyValuesJson } from '../../../src/changelog/key.ts'
import { destinationConformance } from '../../../src/outbox/conformance/index.ts'
import { inserts, Trial } from '../../../src/outbox/conformance/trial.ts'
import { openShared } from '../../map/hazelcast/harness.ts'
import { eventually, FakeHost, planOf, put, range, remove } from '../../outbox/fake-host.ts'
import { type Hazelcast, startHazelcast } from '../../services/hazelcast.ts'
import { freePort } from '../../services/process.ts'
import { toArray } from '../../support/scratch.ts'
import { contentsOf, openLink, settingsOf, startSlowPath } from './harness.ts'

const YAML = `
hazelcast:
  map:
    unbacked*: { backup-count: 0 }
    indexed: { indexes: [{ type: SORTED, attributes: [v] }] }
`

let hazelcast: Hazelcast
beforeAll(async () => {
  hazelcast = await startHazelcast({ members: 2, running: 1, partitions: 31, yaml: YAML })
})
afterAll(() => hazelcast.close())

const direct = () => settingsOf(hazelcast.members.slice(0, 1))
const destinationOf = (map: string, cluster = direct(), evicts = false) =>
  createHazelcastDestination({ cluster, map, evicts })

/** A table that feeds a map through a real outbox. */
async function feed({
  map = randomUUID() as string,
  cluster = direct(),
  host = new FakeHost(),
  evicts = false,
  plan = {},
} = {}) {
  const lost: (number | undefined)[] = []
  Cluster.of(cluster)
    .lostPartitions$(map)
    .subscribe((partition) => lost.push(partition))
  const outbox = await host.open(planOf(destinationOf(map, cluster, evicts), plan))
  const link = await openLink(direct())
  const isLevel = async () => String(await contentsOf(link, map).catch(String)) === String(host.contents())
  return { map, host, outbox, link, lost, isLevel, fills: () => outbox.status().replica.counters.fills }
}

describe('as any destination', () => {
  const open = () => ({ destination: destinationOf(randomUUID()) })
  for (const { name, run } of destinationConformance({ guarantee: 'at-least-once', open })) test(name, run)
})

test('a Java client looks up the keys and queries the values', async () => {
  const [plain, composite] = [await feed(), await feed()]
  plain.host.commit(put(1, 'one'), put('1', 'text'), put('é😀', 5), put(1.5, 7), {
    put: '{"id":9007199254740993,"v":"big"}',
  })
  composite.host.shape = { key: ['region', 'id'], types: NO_TYPES }
  composite.host.commit(...range(3).map((id) => ({ put: { id, region: 'eu', at: { floor: id } } })))
  await Promise.all([plain.outbox.settled(), composite.outbox.settled()])
  expect(
    await hazelcast.askJava([
      [plain.map, 'long', '1'],
      [plain.map, 'string', '1'],
      [plain.map, 'string', 'é😀'],
      [plain.map, 'long', '9007199254740993'],
      [plain.map, 'json', '1.5'],
      [composite.map, 'json', '{"region":"eu","id":2}'],
      [composite.map, 'where', "region = 'eu' AND at.floor < 1"],
      [composite.map, 'where', '__key.id = 1'],
    ]),
  ).toEqual([
    '[{"id":1,"v":"one"}]',
    '[{"id":"1","v":"text"}]',
    '[{"id":"é😀","v":5}]',
    '[{"id":9007199254740993,"v":"big"}]',
    '[{"id":1.5,"v":7}]',
    ...[2, 0, 1].map((id) => `[{"id":${id},"region":"eu","at":{"floor":${id}}}]`),
  ])
})

describe('losses', () => {
  test.each(['clear', 'evictAll', 'destroy'] as const)('an idle map is refilled after %s', async (call) => {
    const { map, host, outbox, link, lost, isLevel } = await feed()
    host.commit(...range(500).map((id) => put(id, id)))
    await outbox.settled()
    await (await link.map(map))[call]()
    await eventually(() => lost.length > 0)
    await outbox.settled()
    expect([await isLevel(), lost]).toEqual([true, [undefined]])
  })

  test('a restart fills nothing, unless the map was cleared meanwhile', async () => {
    const first = await feed()
    const { map, host } = first
    host.commit(...range(600).map((id) => put(id, id)))
    await first.outbox.settled()
    host.commit(...range(590).map(remove))
    host.commit(put(1, 'again'), put(1000, 'new'))
    await first.outbox.settled()
    await first.outbox.close()
    const second = await feed({ map, host })
    await second.outbox.settled()
    expect([second.fills(), second.lost]).toEqual([0, []])
    await second.outbox.close()
    await (await second.link.map(map)).clear()
    const third = await feed({ map, host })
    await third.outbox.settled()
    expect([await third.isLevel(), third.lost.length > 0]).toEqual([true, true])
  })

  test('a map that another state wrote stops the sink, until a rebuild brings it level', async () => {
    const { map, host, outbox } = await feed()
    host.commit(put(1, 'old'), put(2, 'old'))
    await outbox.settled()
    await outbox.close()
    const lost = await feed({ map, host: Object.assign(new FakeHost(), { stateId: 'state-2' }) })
    await expect(lost.outbox.settled()).rejects.toMatchObject({ code: 'STATE_LOST' })
    const rebuilt = Object.assign(new FakeHost(), { stateId: 'state-3', isRebuilt: true })
    rebuilt.commit(put(2, 'new'))
    const { outbox: again, isLevel } = await feed({ map, host: rebuilt })
    await again.settled()
    expect(await isLevel()).toBe(true)
  })

  test('verify finds what others wrote, and a key that could never be deleted stops a resync', async () => {
    const { map, host, outbox, link, isLevel } = await feed()
    host.commit(put('a', 1), put('b', 2))
    await outbox.settled()
    const raw = await link.map(map)
    await raw.set(stringData('a'), stringData('no row'))
    await raw.set(stringData('c'), jsonData(Buffer.from('{"id":"c"}')))
    expect(await toArray(outbox.verify('replica'))).toHaveLength(2)
    await outbox.resync('replica')
    await outbox.settled()
    expect(await isLevel()).toBe(true)
    await raw.set(5 as any, stringData('under a Double'))
    await outbox.resync('replica')
    await expect(outbox.settled()).rejects.toThrow(/a key that upsink did not write \(5\)/)
  })

  test('a cluster that is not there is an outage that names it', async () => {
    const address = `127.0.0.1:${await freePort()}`
    const host = new FakeHost()
    const outbox = await host.open(planOf(destinationOf('nowhere', settingsOf([address], { timeout: '1s' }))))
    await eventually(() => outbox.status().replica.state === 'retrying')
    expect(outbox.status().replica.lastError!.message).toMatch(new RegExp(`dev at ${address}: .*ECONNREFUSED`))
  })

  test('a wrong cluster name is told', async () => {
    const link = openLink(settingsOf(direct().members, { 'cluster-name': 'other', timeout: '2s' }))
    await expect(link).rejects.toThrow(/cluster other at .*(name|credentials)/i)
  })

  test('shards that share a map each refill their own rows, and the loss is told once', async () => {
    const [map, cluster] = [randomUUID(), direct()]
    const shards: Awaited<ReturnType<typeof feed>>[] = []
    for (const shard of [0, 1]) {
      const owns = (key: Buffer) => Number(keyValuesJson(host.shape!, key)[0]) % 2 === shard
      const share = { owns, ledger: () => undefined, whenSure: async () => {}, async *otherRows() {} }
      const host: FakeHost = Object.assign(new FakeHost(), { shard, share })
      shards.push(await feed({ map, cluster, host }))
      host.commit(...range(200).map((n) => put(2 * n + shard, n)))
    }
    const [{ link, lost }] = shards
    const fills = () => shards.map((each) => each.fills())
    await Promise.all(shards.map(({ outbox }) => outbox.settled()))
    await (await link.map(map)).clear()
    await eventually(() => Math.min(...fills()) > 0)
    await Promise.all(shards.map(({ outbox }) => outbox.settled()))
    expect([await contentsOf(link, map), lost]).toEqual([
      shards.flatMap(({ host }) => host.contents()).sort(),
      [undefined],
    ])
  })

  test('a row that an index cannot take becomes a dead letter, and the rest go on', async () => {
    const { host, outbox, link } = await feed({ map: 'indexed', plan: { onError: 'dead-letter' } })
    host.commit(put(1, 1))
    await outbox.settled()
    host.commit(put(2, 2), put(3, 'text'), put(4, { nested: true }), put(5, null), put(6, 2.5))
    await outbox.settled()
    expect(host.deadLetters).toMatchObject([{ key: '{"id":3}', cause: expect.stringContaining('ordered index') }])
    const accepted = host.contents().filter((row) => !row.includes('text'))
    expect(await contentsOf(link, 'indexed')).toEqual(expect.arrayContaining(accepted))
  })
})

describe('old batches', () => {
  test('a writer that was replaced sends nothing more, and the mark stays the new one', async () => {
    const map = randomUUID()
    const [old, current] = [map, map].map(() => new Trial({ destination: destinationOf(map) }))
    const stale = await old.connect()
    await old.write(stale, inserts({ id: 1, v: 'first' }), 'one')
    const connection = await current.connect()
    await current.write(connection, inserts({ id: 1, v: 'new' }), 'two')
    await expect(old.write(stale, inserts({ id: 1, v: 'old' }), 'three')).rejects.toMatchObject({ code: 'CONFLICT' })
    await current.expectRows([{ id: 1, v: 'new' }])
    expect([connection.mark, (await current.connect()).mark]).toEqual(['one', 'two'])
    await Promise.all([old.close(), current.close()])
  })

  test('a writer that is replaced in mid-batch has ended before the next one starts', async () => {
    const map = randomUUID()
    const [old, current] = [map, map].map(() => new Trial({ destination: destinationOf(map) }))
    const rows = (v: string) => range(30_000).map((id) => ({ id, v }))
    const raw = await (await openLink(direct())).map(map)
    const writing = old.write(await old.connect(), inserts(...rows('old'))).catch(String)
    await eventually(async () => !(await raw.isEmpty()))
    await current.write(await current.connect(), inserts(...rows('new').reverse()))
    await writing
    await current.expectRows(rows('new'))
    await Promise.all([old.close(), current.close()])
  })

  test('a request that the network held past all waiting is noticed and undone', async () => {
    const path = await startSlowPath(hazelcast.members[0])
    const { host, outbox, isLevel, fills, lost } = await feed({
      cluster: settingsOf([path.address], { timeout: '2s' }),
    })
    path.holdFrom = 'outdated'
    host.commit(put(1, 'outdated'))
    await eventually(path.isHolding)
    host.commit(put(1, 'newer'))
    await outbox.settled()
    const before = fills()
    path.deliver()
    await eventually(() => fills() > before)
    await outbox.settled()
    expect([await isLevel(), lost]).toEqual([true, []])
  })
})

describe('two members', () => {
  test('with one killed in mid-feed, the maps end equal to their tables', async () => {
    await hazelcast.servers[1].start()
    const [backed, unbacked, idle] = [
      await feed(),
      await feed({ map: 'unbacked', plan: { lanes: 2 } }),
      await feed({ map: 'unbacked-idle' }),
    ]
    const { link } = idle
    const owners = () =>
      range(link.partitionCount).map((p) => String(link.client.getPartitionService().getPartitionOwner(p)))
    await eventually(() => owners().filter((owner) => owner === link.memberIds[1]).length >= 15)
    const keys = range(24).map((id) => `key ${id}`)
    idle.host.commit(...keys.map((id) => put(id, 0)))
    await idle.outbox.settled()
    const doomed = keys
      .map((id) => partitionOf(stringData(id), link.partitionCount))
      .filter((p) => owners()[p] === link.memberIds[1])

    const lostOfStandalone = new Set()
    const standalone = await openShared(hazelcast.members, {}, { name: 'unbacked-standalone' })
    await standalone.addPartitionLostListener(({ partition }) => lostOfStandalone.add(partition))
    const ofSecond = range(link.partitionCount).filter((p) => owners()[p] === link.memberIds[1])

    const hosts = [backed.host, unbacked.host]
    const edit = (round: number) => {
      for (const host of hosts)
        host.commit(
          ...range(2000).map((id) => ((id + round) % 7 === 0 ? remove(id) : put(id + (round % 3) * 1000, round))),
        )
    }
    edit(0)
    await Promise.all([backed.outbox.settled(), unbacked.outbox.settled()])
    for (let round = 1; round < 8; round++) {
      const { written } = backed.outbox.status().replica.counters
      edit(round)
      if (round === 3) await hazelcast.servers[1].stop()
      if (round < 3) await eventually(() => backed.outbox.status().replica.counters.written > written)
    }
    await eventually(() => unbacked.lost.length > 0 && idle.lost.length > 0)
    for (const { outbox, isLevel } of [backed, unbacked, idle]) {
      await outbox.settled()
      expect(await isLevel()).toBe(true)
    }
    expect(new Set(idle.lost)).toEqual(new Set(doomed))
    expect(backed.lost).toEqual([])
    await eventually(() => ofSecond.every((partition) => lostOfStandalone.has(partition)))
  })

  test('a cluster that restarts empty is noticed, and a fed map refilled', async () => {
    const { host, outbox, lost, isLevel } = await feed()
    host.commit(put(1, 1), put(2, 2))
    await outbox.settled()
    const standalone = await openShared(hazelcast.members, { 'near-cache': {} })
    const heard: unknown[] = []
    await standalone.addPartitionLostListener(({ partition }) => heard.push(partition))
    await standalone.addEntryListener({ added: ({ key }) => heard.push(key) }, { key: 'after' })
    await standalone.set('before', 1)
    await standalone.get('before')
    await hazelcast.servers[0].restart()
    await eventually(() => heard.length > 0)
    await standalone.set('after', 2)
    await eventually(() => heard.length > 1)
    expect([heard, await standalone.get('before')]).toEqual([[undefined, 'after'], undefined])
    await eventually(() => lost.length > 0)
    await eventually(isLevel)
    expect(lost).toEqual([undefined])
  })
})
