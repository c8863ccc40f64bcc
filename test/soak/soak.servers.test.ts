// UPSINK_SOAK_KILLS lengthens the soak, and at 100 or more has every kind of file both flipped and cut.
// UPSINK_SOAK_DISK names a folder on a small file system of its own, which the test then fills to the brim.

import { appendFileSync, mkdtempSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest'
import { Random } from '../../bench/random.ts'
import { filesByKind, HARMS } from '../faults/harms.ts'
import { type KafkaServer, startKafka } from '../services/kafka.ts'
import { type Postgres, startPostgres } from '../services/postgres.ts'
import { Rig } from './rig.ts'

const { UPSINK_SOAK_KILLS = '5', UPSINK_SOAK_SEED = '1', UPSINK_SOAK_DISK } = process.env
const [KILLS, SEED] = [Number(UPSINK_SOAK_KILLS), Number(UPSINK_SOAK_SEED)]
const IS_LONG = KILLS >= 100
const TIMEOUT_MS = 180_000 + 10_000 * KILLS

let kafka: KafkaServer
let postgres: Postgres

beforeAll(async () => {
  ;[kafka, postgres] = await Promise.all([startKafka(), startPostgres()])
})
afterAll(() => Promise.all([kafka?.close(), postgres?.close()]))

const newRig = (stateDir?: string) => new Rig(kafka.brokers, postgres, SEED, stateDir).createTopic()

test('SIGKILLs and restarts of the broker and the database leave the right table', {
  timeout: TIMEOUT_MS,
}, async () => {
  const [rig, random] = [await newRig(), new Random(SEED)]
  for (let kill = 0; kill < KILLS; kill++) {
    const service = rig.start()
    // Counted from a line of the log, the kills reach recovery and steady work on a slow machine too.
    await service.untilLogged(kill % 2 === 0 ? 'caught up' : 'listening')
    const untilMs = Date.now() + random.below(1200)
    do await rig.produce(300).then(() => sleep(20))
    while (Date.now() < untilMs)
    if (kill % 20 === 2) await postgres.stop().then(() => postgres.start())
    if (kill % 20 === 4) await kafka.process.restart()
    await sleep(random.below(kill % 20 === 4 ? 3000 : 30))
    expect(await service.kill()).toMatchObject({ code: null })
  }
  expect(await rig.mend()).toBe('nothing')
})

function fillDisk(path: string) {
  for (const size of [2 ** 20, 4096])
    expect(() => {
      for (;;) appendFileSync(path, Buffer.alloc(size))
    }).toThrow('ENOSPC')
}

test('a full disk stops the sink, and with room it goes on', { timeout: TIMEOUT_MS }, async () => {
  const dir = UPSINK_SOAK_DISK && mkdtempSync(join(UPSINK_SOAK_DISK, 'soak-'))
  if (dir) onTestFinished(() => rmSync(dir, { recursive: true }))
  const [rig, random] = [await newRig(dir && join(dir, 'state')), new Random(SEED)]
  for (let round = 0; round < (IS_LONG ? 8 : 1); round++) {
    const service = rig.start([], dir ? 'unlimited' : 100 + random.below(400))
    let hasEnded = false
    void service.ended.then(() => (hasEnded = true))
    const fullAtMs = Date.now() + random.below(2500)
    while (!hasEnded) {
      await rig.produce(300).then(() => sleep(20))
      if (dir && Date.now() > fullAtMs) fillDisk(join(dir, 'ballast'))
    }
    expect(await service.ended).toMatchObject({ code: 1, log: expect.stringMatching(/room|Mend that/) })
    if (dir) rmSync(join(dir, 'ballast'))
    expect(await rig.mend()).toBe('nothing')
  }
})

test('a flipped or cut-off file gives the right table, or a refusal whose advice does', {
  timeout: TIMEOUT_MS,
}, async () => {
  const [rig, random] = [await newRig(), new Random(SEED)]
  const runAndKill = async () => {
    const service = rig.start()
    await rig.produce(4000)
    await service.untilLogged('caught up')
    for (const untilMs = Date.now() + 500; Date.now() < untilMs; ) await rig.produce(300).then(() => sleep(50))
    await service.kill()
  }
  await rig.produce(8000)
  await rig.mend()
  await runAndKill()
  const kinds = [...filesByKind(rig.stateDir).keys()]
  expect(kinds.join()).toMatch(/journal.*\.ldb.*outbox.*segments.*shard\.json/)
  const faults = kinds.flatMap((kind) => [`flip ${kind}`, `cut ${kind}`])
  for (const fault of IS_LONG ? faults : [random.pick(faults)]) {
    const [harm, kind] = fault.split(' ')
    for (let tries = 0; tries < 3 && !filesByKind(rig.stateDir).has(kind); tries++) await runAndKill()
    const path = random.pick(filesByKind(rig.stateDir).get(kind) ?? [''])
    if (!path) continue
    const done = `${kind} ${HARMS[harm as 'flip' | 'cut'](path, (bound) => random.below(bound))}`
    const remedy = await rig.mend().catch((cause) => Promise.reject(new Error(`after: ${done}`, { cause })))
    if (IS_LONG) console.log(`${done}: ${remedy}`)
    await runAndKill()
  }
})
