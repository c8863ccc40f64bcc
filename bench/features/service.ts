// `upsink run` on a topic with the cdc workload: into each kind of destination, as a hundred sinks, and from a backup.

import { once } from 'node:events'
import { readFileSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:http'
import type { AddressInfo } from 'node:net'
import { join } from 'node:path'
import { buffer } from 'node:stream/consumers'
import { freePort } from '../../test/services/process.ts'
import { checkTable, type Input } from '../input.ts'
import { measure, type Timing } from '../processes.ts'
import { Stage } from '../stage.ts'
import { BIN, runUpsink, writeConfig } from '../upsink.ts'
import { type Figure, rateFigure } from './figure.ts'

const MESSAGES = 500_000
const SINKS = 100

export async function run({ scale }: { scale: number }): Promise<Figure[]> {
  const figures: Figure[] = []
  for (const shape of ['composite-key', 'sixty-columns', 'non-ascii']) {
    const job = `cdc --messages ${Math.ceil(MESSAGES * scale)} --shape ${shape}`
    const note = (what: string, count: number, timing: Timing, unit?: string): void => {
      figures.push(rateFigure(`${shape}, ${what}`, count, timing, unit))
    }
    await Stage.with(`postgres ${job}`, async (stage) => {
      const input = await stage.addInput('input')
      note('to Postgres', input.count, await runUpsink(stage, input))
    })
    await Stage.with(`kafka ${job}`, async (stage) => {
      const input = await stage.addInput('input')
      note('to Kafka', input.count, await runUpsink(stage, input))
      note('to HTTP', input.count, await toWebhook(stage, input))

      const config = writeConfig(stage, input, 'kept', await freePort(), {})
      const backup = join(stage.dir, 'orders.backup')
      note('to no destination', input.count, await drain(config))
      note('backup', input.table.size, await upsink('backup', 'orders', backup, '-c', config), 'rows')
      note('restore', input.table.size, await upsink('restore', 'orders', backup, '-c', config), 'rows')

      const small = await stage.addInput('small', { messages: Math.ceil(input.count / 25) })
      note(`as ${SINKS} sinks`, SINKS * small.count, await asManySinks(stage, small))
    })
  }
  return figures
}

function upsink(...args: string[]): Promise<Timing> {
  return measure(process.execPath, [BIN, ...args])
}

function drain(config: string): Promise<Timing> {
  return upsink('run', '-c', config, '--exit-when-caught-up')
}

async function toWebhook(stage: Stage, input: Input): Promise<Timing> {
  const bodies: Buffer[] = []
  const server = createServer(async (request, response) => {
    bodies.push(await buffer(request))
    response.end()
  }).listen(0, '127.0.0.1')
  await once(server, 'listening')
  const hook = { type: 'http', url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/` }
  const timing = await drain(writeConfig(stage, input, 'hooked', await freePort(), { hook })).finally(() =>
    server.close(),
  )
  const table = new Map<string, string>()
  for (const body of bodies) {
    for (const { key, row } of JSON.parse(body.toString()).changes)
      table.set(JSON.stringify(key), row ? JSON.stringify(row) : '')
  }
  await checkTable('upsink', stage.options.shape, input, table.values())
  return timing
}

async function asManySinks(stage: Stage, input: Input): Promise<Timing> {
  const path = writeConfig(stage, input, 'many', await freePort(), {})
  const config = JSON.parse(readFileSync(path, 'utf8'))
  const sinks = Object.fromEntries(Array.from({ length: SINKS }, (_, index) => [`orders${index}`, config.sinks.orders]))
  writeFileSync(path, JSON.stringify({ ...config, sinks, log: { level: 'warn' } }))
  return drain(path)
}
