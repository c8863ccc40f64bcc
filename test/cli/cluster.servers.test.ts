import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'
import { expect, test } from 'vitest'
import { Caller } from '../../src/server/caller.ts'
import { Stage } from '../cluster/instances.ts'
import { certify } from '../server/certificates.ts'
import { TOKEN } from '../server/serving.ts'
import { freePort } from '../services/process.ts'
import { cli } from '../support/cli.ts'

test('commands ask one instance of a cluster, which asks the others with the token and over TLS', async () => {
  const server = { port: 0, token: TOKEN, tls: certify('upsink.test').files }
  const stage = await Stage.create(2, { server })
  await stage.send(200)
  const changes = { server: { ...server, port: await freePort() } }
  const [asked, other] = await Promise.all([stage.start({ changes }), stage.start()])
  await stage.balanced([asked, other], [1, 1])
  await stage.expectTable(asked)
  writeFileSync(join(asked.dir, 'upsink.yaml'), JSON.stringify(stage.config(asked.dir, changes)))
  const upsink = (...args: string[]) => cli(args, { cwd: asked.dir })
  const { rows } = stage.workload

  const [status, queried, backup] = await Promise.all([
    upsink('status'),
    upsink('query', 'orders', '--json'),
    upsink('backup', 'orders', 'saved'),
  ])
  expect(status.stdout).toContain(`${asked.service.url} (this one)`)
  expect(status.stdout).toContain('owns 1 of 2 shards')
  expect(queried.rows()).toEqual(rows)
  expect(backup).toMatchObject({ code: 2, stderr: expect.stringContaining('changelog topics') })
  for (const row of rows.slice(0, 10))
    expect((await asked.sink.explain(row.id)).liveRows.at(-1)).toMatchObject({ row, topic: stage.input })

  const caller = await Caller.create(server)
  const metrics = await text(await caller.call(asked.service.url!, { path: '/metrics' })).finally(() => caller.close())
  expect(metrics).toContain('upsink_cluster_members{sink="orders"} 2')
  expect(metrics).toContain(`upsink_messages_total{sink="orders",shard="${asked.owned()[0]}"}`)
})
