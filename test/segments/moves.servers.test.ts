import { accessSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { expect, test } from 'vitest'
import { type Instance, Stage } from '../cluster/instances.ts'
import { eventually } from '../connectors/kafka/harness.ts'
import { toArray } from '../support/scratch.ts'

/** Changes the table, and gives it with a time at which it was so. */
async function nextMoment(stage: Stage, instance: Instance) {
  await stage.send(200)
  await instance.sink.caughtUp()
  const asOf = Date.now()
  await sleep(3)
  return { asOf, rows: stage.workload.rows }
}

async function expectMoments({ sink }: Instance, moments: { asOf: number; rows: { id: number }[] }[]) {
  for (const { asOf, rows } of moments) {
    expect(await toArray(sink.scan({ asOf }))).toEqual(rows)
    for (const row of rows.slice(0, 5)) expect(await sink.get(row.id, { asOf })).toEqual(row)
  }
}

test('history outlasts a move to a standby and back, and an empty disk refuses the times that it lacks', async () => {
  const stage = await Stage.create(2, { sink: { segments: {} } })
  const first = await stage.start()
  const beforeCopies = await nextMoment(stage, first)
  const second = await stage.start()
  await stage.balanced([first, second], [1, 1])
  // A copy's history starts from its first image.
  for (const shard of ['shard-0', 'shard-1'])
    await eventually(() => accessSync(join(second.dir, 'orders', shard, 'segments/manifest.json')))
  const moments = [await nextMoment(stage, first), await nextMoment(stage, second)]
  await expectMoments(first, moments)

  await first.service.close()
  await stage.balanced([second], [2])
  moments.push(await nextMoment(stage, second), await nextMoment(stage, second))
  await expectMoments(second, moments)

  const back = await stage.start({ dir: first.dir })
  await stage.balanced([back, second], [1, 1])
  await second.service.close()
  await stage.balanced([back], [2])
  await expectMoments(back, [beforeCopies, ...moments])
  await nextMoment(stage, back)
  await back.service.close()

  const empty = await stage.start()
  await stage.expectTable(empty)
  const refusal = { code: 'EXPIRED', message: expect.stringMatching(/history was lost.*moved/) }
  for (const { asOf, rows } of moments) {
    await expect(toArray(empty.sink.scan({ asOf }))).rejects.toMatchObject(refusal)
    await expect(toArray(empty.sink.diff({ since: asOf }))).rejects.toMatchObject(refusal)
    await expect(empty.sink.get(rows[0].id, { asOf })).rejects.toMatchObject(refusal)
  }
  const { earliestMs } = await toArray(empty.sink.scan({ asOf: 0 })).catch((error) => error)
  await expectMoments(empty, [{ asOf: earliestMs, rows: stage.workload.rows }, await nextMoment(stage, empty)])
})
