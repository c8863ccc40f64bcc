import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { Outside, unique } from '../connectors/kafka/harness.ts'
import { sharedBrokers } from '../services/kafka.ts'
import { type Postgres, startPostgres } from '../services/postgres.ts'
import { freePort } from '../services/process.ts'
import { cli } from '../support/cli.ts'
import { scratchDir } from '../support/scratch.ts'

let postgres: Postgres
beforeAll(async () => {
  postgres = await startPostgres()
})
afterAll(() => postgres.close())

const HOUR_MS = 3_600_000

/** A sink of a topic with two partitions, into one table with marks and one without. */
async function job(name: string) {
  const kafka = new Outside(sharedBrokers())
  const [dir, topic] = [scratchDir(), await kafka.createTopic(2)]
  const destinations = {
    marked: { type: 'postgres', url: postgres.url, table: `${name}_marked` },
    unmarked: { type: 'postgres', url: postgres.url, table: `${name}_unmarked`, qos: 'at-least-once' },
  }
  const sinks = { orders: { source: { topics: [topic], format: 'changelog-json' }, key: ['id'], destinations } }
  const config = {
    kafka: { brokers: kafka.brokers, group: unique('group') },
    server: { port: await freePort() },
    sinks,
  }
  writeFileSync(join(dir, 'upsink.yaml'), JSON.stringify(config))
  for (const { table } of Object.values(destinations))
    await postgres.query(`CREATE TABLE ${table} (id int PRIMARY KEY)`)
  const upsink = (...args: string[]) => cli(args, { cwd: dir })
  return {
    ...{ kafka, topic, upsink },
    send: (op: string, id: number, timeMs = Date.now()) =>
      kafka.send(topic, [{ value: JSON.stringify({ op, data: { id } }), timestamp: String(timeMs) }], id % 2),
    async expectRunToGive(ids: number[]) {
      expect(await upsink('run', '--exit-when-caught-up')).toMatchObject({ code: 0 })
      for (const { table } of Object.values(destinations))
        expect((await postgres.query(`SELECT id FROM ${table} ORDER BY id`)).map(({ id }) => id)).toEqual(ids)
    },
  }
}

test('reset rebuilds from a time, an offset or the start, and the destinations follow', async () => {
  const { upsink, send, topic, kafka, expectRunToGive } = await job('reset')
  const startMs = Date.now() - 10 * HOUR_MS
  for (const id of [0, 1, 2, 3, 4]) await send('+I', id, startMs + id * HOUR_MS)
  await expectRunToGive([0, 1, 2, 3, 4])

  const time = new Date(startMs + 3.5 * HOUR_MS).toISOString()
  expect((await upsink('reset', 'orders', '--to', time, '--json')).rows()).toMatchObject([
    {
      partitions: [
        { partition: 0, offset: 2 },
        { partition: 1, offset: 2, end: 2 },
      ],
    },
  ])
  await expectRunToGive([4])

  expect((await upsink('reset', 'orders', '--to', `${topic}:0:1`)).code).toBe(0)
  await kafka.cut(topic, 1)
  expect(await upsink('reset', 'orders', '--to', 'start')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('--accept-cut-source'),
  })
  expect(await upsink('reset', 'orders', '--to', '9')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('ends at offset'),
  })
  expect(await upsink('reset', 'orders', '--to', `${topic}:7:0`)).toMatchObject({ code: 2 })
  expect((await upsink('reset', 'orders', '--to', '2', '--dry-run')).stdout).toContain('Nothing was changed')
  await expectRunToGive([1, 2, 3, 4])
})

test('restore reads on from the backup, doubles no row, and brings the destinations level', async () => {
  const { upsink, send, expectRunToGive } = await job('restore')
  for (const id of [1, 2]) await send('+I', id)
  await expectRunToGive([1, 2])
  expect((await upsink('backup', 'orders', 'saved')).code).toBe(0)
  await send('+I', 3)
  await expectRunToGive([1, 2, 3])

  expect((await upsink('restore', 'orders', 'saved')).code).toBe(0)
  await postgres.query('INSERT INTO restore_marked VALUES (9); INSERT INTO restore_unmarked VALUES (9)')
  for (const id of [1, 3]) await send('-D', id)
  await expectRunToGive([2])
})
