// What a point get costs the server, beside a bare node:http server, and what it costs a reader that uses upsink/client.
// The load on the servers comes from another process, so the CPU time of this one is theirs alone.

import { execFile } from 'node:child_process'
import { once } from 'node:events'
import { writeFile } from 'node:fs/promises'
import { Agent, createServer, get } from 'node:http'
import type { AddressInfo } from 'node:net'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { connect } from '../../src/client/index.ts'
import type { Figure } from './figure.ts'
import { cpuMs, inScratchDir, withFedService } from './map-host.ts'

const ROWS = 100_000
const CONNECTIONS = 16
const rowOf = (id: number): object => ({ id, status: 'paid', amount: id % 997, note: 'a note of about the usual size' })

/** Takes a URL and a count. Each connection asks for a row as soon as it has the one before. */
const LOAD = `
  const [{ port }, count] = [new URL(process.argv[1]), Number(process.argv[2])]
  for (let i = 0; i < ${CONNECTIONS}; i++) {
    let left = count / ${CONNECTIONS}
    const socket = require('node:net').connect(port, '127.0.0.1')
    const path = () => '/sinks/orders/rows/' + Math.floor(Math.random() * ${ROWS})
    const ask = () => (left-- > 0 ? socket.write('GET ' + path() + ' HTTP/1.1\\r\\nHost: localhost\\r\\n\\r\\n') : socket.end())
    socket.on('connect', ask).on('data', (answer) => (answer.includes(' 200 OK') ? ask() : process.exit(1)))
  }`

export function run({ scale }: { scale: number }): Promise<Figure[]> {
  return inScratchDir(async (dir) => {
    const file = join(dir, 'rows.jsonl')
    const lines = Array.from({ length: ROWS }, (_, id) => JSON.stringify({ op: '+I', data: rowOf(id) }))
    await writeFile(file, lines.join('\n'))
    const row = JSON.stringify(rowOf(0))
    const bare = createServer((_, response) => response.setHeader('content-type', 'application/json').end(row))
    await once(bare.listen(0, '127.0.0.1'), 'listening')
    const bareUrl = `http://127.0.0.1:${(bare.address() as AddressInfo).port}`
    return withFedService({ file, format: 'changelog-json', map: undefined }, ({ url }) =>
      compare(url as string, bareUrl, Math.ceil(100_000 * scale)),
    ).finally(() => bare.close())
  })
}

async function compare(url: string, bareUrl: string, count: number): Promise<Figure[]> {
  const client = await connect(url)
  const [orders, agent] = [await client.map('orders'), new Agent({ keepAlive: true })]
  const load = (to: string) => (gets: number) => promisify(execFile)(process.execPath, ['-e', LOAD, to, String(gets)])
  const inTurn = (getOne: () => Promise<unknown>) => async (gets: number) => {
    for (let done = 0; done < gets; done++) await getOne()
  }
  const byClient = inTurn(() => orders.get(Math.floor(Math.random() * ROWS)))
  const byHttp = inTurn(() => new Promise((end) => get(bareUrl, { agent }, (answer) => answer.resume().on('end', end))))
  const figure = async (name: string, ours: Work, bare: Work, gets: number): Promise<Figure> => ({
    name,
    value: await rateOf(ours, gets),
    unit: 'gets a CPU-second',
    peer: { name: 'bare node:http', value: await rateOf(bare, gets) },
  })
  const figures = [
    await figure("the server's end", load(url), load(bareUrl), count),
    await figure('both ends, by the client, one at a time', byClient, byHttp, count / 4),
  ]
  client.close()
  agent.destroy()
  return figures
}

type Work = (gets: number) => Promise<unknown>

async function rateOf(work: Work, gets: number): Promise<number> {
  await work(gets / 2)
  const startedMs = cpuMs()
  await work(gets)
  return (1000 * gets) / (cpuMs() - startedMs)
}
