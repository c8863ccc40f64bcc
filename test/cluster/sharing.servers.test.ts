import { mkdirSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { expect, test } from 'vitest'
import { eventually } from '../connectors/kafka/harness.ts'
import { scratchDir, toArray } from '../support/scratch.ts'
import { Stage } from './instances.ts'

test('instances share the shards, move few when one comes or goes, and each answers for every key', async () => {
  const stage = await Stage.create(6)
  await stage.send(1000)
  const first = await stage.start()
  await stage.expectOutput(first)
  expect(first.owned()).toHaveLength(6)

  const second = await stage.start()
  await stage.send(1000)
  await stage.balanced([first, second], [3, 3])
  const before = [first.owned(), second.owned()]
  const third = await stage.start()
  await stage.send(1000)
  await stage.balanced([first, second, third], [2, 2, 2])
  expect(before[0]).toEqual(expect.arrayContaining(first.owned()))
  expect(before[1]).toEqual(expect.arrayContaining(second.owned()))
  for (const instance of [first, second, third]) await stage.expectTable(instance)
  for (const row of stage.workload.rows.slice(0, 12)) expect(await third.sink.get(row.id)).toEqual(row)

  await eventually(() => expect([first, second, third].flatMap(({ following }) => following())).toHaveLength(6))
  await first.service.close()
  await stage.send(1000)
  await stage.balanced([second, third], [3, 3])
  await stage.expectTable(third)
  await stage.expectOutput(second)
  const takeovers = [second, third].flatMap(({ logged }) => logged('owns the shard'))
  expect(takeovers.filter(({ wasRestoredCold }) => wasRestoredCold)).toEqual([])
})

test('an empty disk is restored from a compacted changelog, with the changes that were not delivered', async () => {
  const compaction = { 'segment.ms': 50, 'min.compaction.lag.ms': 0, 'min.cleanable.dirty.ratio': 0 }
  const stage = await Stage.create(2, { cluster: { 'topic-config': compaction } })
  const first = await stage.start()
  await stage.send(500)
  await stage.expectOutput(first)
  await first.sink.pause('latest')
  await eventually(async () => {
    await stage.send(100)
    await first.sink.caughtUp()
    const firsts = Object.values(
      Object.fromEntries((await stage.kafka.read(stage.changelog)).reverse().map((one) => [one.partition, one.offset])),
    )
    expect(firsts.map((offset) => offset > 0)).toEqual([true, true])
  })
  await first.service.close()

  const second = await stage.start()
  const lost: number[] = []
  second.sink.shards.lost$.subscribe((shard) => lost.push(shard))
  await stage.expectTable(second)
  expect(lost.sort()).toEqual([0, 1])
  expect(second.sink.status().destinations!.latest.state).toBe('paused')
  await second.sink.resume('latest')
  await stage.expectOutput(second)
  expect(second.sink.status().destinations!.latest.counters.fills).toBe(0)
})

test('a damaged copy is dropped and restored, and consumed repartition records are purged', async () => {
  const stage = await Stage.create(2)
  await stage.send(500)
  const first = await stage.start()
  await stage.expectOutput(first)
  const cluster = stage.kafka.cluster()
  const partitions = await cluster.partitions([stage.repartition])
  await eventually(async () => {
    expect(await cluster.offsets(partitions, 'start')).toEqual(await cluster.offsets(partitions, 'end'))
    const read = await cluster.offsets(await cluster.partitions([stage.input]), 'end')
    expect(await stage.kafka.groupOffsets(`${stage.group}.orders`, stage.input)).toEqual(read)
  })
  expect(await cluster.offsets(partitions, 'start')).not.toContain(0)
  await first.service.close()

  writeFileSync(join(first.dir, 'orders/shard-0/shard.json'), 'garbage')
  rmSync(join(first.dir, 'orders/shard-1/level/CURRENT'))
  await stage.send(200)
  const second = await stage.start({ dir: first.dir })
  await stage.expectOutput(second)
  expect(second.logged("drops this disk's copy")).toHaveLength(2)
})

test('a lone instance becomes a cluster, and a cluster a lone instance, only by a rebuild', async () => {
  const stage = await Stage.create(3)
  const [dir, alone, rebuild] = [scratchDir(), { cluster: { enabled: false } }, { rebuild: ['orders'] }]
  const addStrays = () =>
    stage.kafka.send(
      stage.output,
      [1001, 1002, 1003, 1004, 1005, 1006].map((id) => ({ key: `{"id":${id}}`, value: `{"id":${id}}` })),
    )
  await stage.send(500)
  const lone = await stage.start({ dir, changes: alone })
  await stage.expectOutput(lone)
  await lone.service.close()
  const refusal = { code: 'CONFIG', message: expect.stringMatching(/lone instance.*--rebuild orders/) }
  await expect(stage.start({ dir })).rejects.toMatchObject(refusal)
  await expect(stage.start()).rejects.toMatchObject(refusal)

  await addStrays()
  const member = await stage.start({ dir, options: rebuild })
  await stage.expectOutput(member)
  const other = await stage.start()
  await stage.balanced([member, other], [1, 2])
  expect(await toArray(other.sink.verify('latest'))).toEqual([])
  await Promise.all([member.service.close(), other.service.close()])
  await expect(stage.start({ dir, changes: alone })).rejects.toThrow(/member of a cluster.*--rebuild orders/)
  const more = { cluster: { shards: 4 } }
  await expect(stage.start({ dir, changes: more })).rejects.toThrow(/has 3 shards.*--rebuild orders/)

  await addStrays()
  const wider = await stage.start({ dir, changes: more, options: rebuild })
  const outdated = await stage.start({ dir: other.dir })
  await stage.send(200)
  await stage.balanced([wider, outdated], [2, 2])
  await stage.expectOutput(outdated)
  await Promise.all([wider.service.close(), outdated.service.close()])

  await addStrays()
  await stage.expectOutput(await stage.start({ dir, changes: alone, options: rebuild }))
})

test('a quorum refuses reads and holds the source, and standbys answer under read-backup-data', async () => {
  const map = { 'quorum-ref': 'pair', 'read-backup-data': true }
  const stage = await Stage.create(2, { quorum: { pair: { 'quorum-size': 2 } }, sink: { map, segments: {} } })
  await stage.send(300)
  const first = await stage.start()
  await eventually(() => expect(first.sink.status().heldBy).toEqual([expect.stringContaining('needs 2 members')]))
  expect(() => first.sink.shards.readable(0)).toThrow(/needs 2 members, and there are 1/)
  expect(first.service.isReady).toBe(false)
  expect(first.sink.status().counters!.rows).toBe(0)

  const second = await stage.start()
  await stage.balanced([first, second], [1, 1])
  await second.sink.caughtUp()
  await eventually(async () => {
    expect([0, 1].map((shard) => second.sink.shards.readable(shard)?.index)).toEqual([0, 1])
    expect(await toArray(second.sink.scan())).toEqual(stage.workload.rows)
  })
})

test('a standby keeps segments, so as-of reads outlast a move, and a cold restore says that it lacks them', async () => {
  const stage = await Stage.create(2, { sink: { segments: {} } })
  const [first, second] = [await stage.start(), await stage.start()]
  await stage.balanced([first, second], [1, 1])
  await eventually(() => expect([first.following().length, second.following().length]).toEqual([1, 1]))
  await stage.send(300)
  await stage.expectTable(first)
  const [asOf, then] = [new Date(), stage.workload.rows]
  await stage.send(300)
  await first.sink.caughtUp()
  await first.service.close()
  await stage.expectTable(second)
  expect(await toArray(second.sink.scan({ asOf }))).toEqual(then)

  await second.service.close()
  const third = await stage.start()
  await stage.expectTable(third)
  await expect(toArray(third.sink.scan({ asOf }))).rejects.toMatchObject({ code: 'EXPIRED' })
})

test('a bad message stops its shard, shows on every instance, and can be skipped from any', async () => {
  const stage = await Stage.create(2)
  const [first, second] = [await stage.start(), await stage.start()]
  await stage.balanced([first, second], [1, 1])
  const [partition] = first.owned()
  await stage.kafka.send(stage.input, ['{broken'], partition)
  await stage.send(200)
  const position = `${stage.input}:${partition}:0`
  for (const { sink } of [first, second]) await expect(sink.caughtUp()).rejects.toThrow(`Stopped at ${position}`)
  await second.sink.skip(position)
  await eventually(() => second.sink.caughtUp())
  await stage.expectOutput(second)
  await first.service.close()
  expect(await toArray(second.sink.deadLetters())).toMatchObject([{ position }])
})

test('an instance whose disk fails stops, and leaves its shards to the others', async () => {
  const stage = await Stage.create(2)
  const dir = scratchDir()
  mkdirSync(join(dir, 'orders'))
  writeFileSync(join(dir, 'orders/shard-1'), 'in the way')
  const broken = await stage.start({ dir })
  await expect(broken.sink.caughtUp()).rejects.toMatchObject({ code: 'DISK' })
  const sound = await stage.start()
  await stage.send(200)
  await stage.expectOutput(sound)
  expect([broken.sink.status().status, sound.owned()]).toEqual(['stopped', [0, 1]])
})

test('a large restore waits for a permit, and gives it back', async () => {
  const stage = await Stage.create(1, { sink: { destinations: {} } })
  const rows = Array.from({ length: 21_000 }, (_, id) => JSON.stringify({ op: '+I', data: { id } }))
  for (let at = 0; at < rows.length; at += 3000) await stage.kafka.send(stage.input, rows.slice(at, at + 3000), 0)
  const first = await stage.start()
  await first.sink.caughtUp()
  await first.service.close()

  // The embedded engine answers before the instance can have heard from Kafka.
  const { service, sink, logged, owned } = await stage.start()
  const restores = service.coordination.getSemaphore('restores')
  await restores.init(1)
  const permit = await restores.acquire()
  await eventually(() => expect(logged('restoring from the changelog')).toHaveLength(1))
  await sleep(500)
  expect(owned()).toEqual([])
  await permit.release()
  await sink.caughtUp()
  expect(await sink.get(20_999)).toEqual({ id: 20_999 })
  await eventually(async () => expect(await restores.availablePermits()).toBe(1))
})
