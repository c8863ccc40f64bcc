import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { cli, spawnCli } from '../support/cli.ts'
import { MemoryTopic, type Sent } from '../support/memory-source.ts'
import { scratchDir } from '../support/scratch.ts'
import { ORDERS, startOn } from '../support/services.ts'
import { logInto } from '../support/tables.ts'

export const TOKEN = 'sixteen-characters'

/** A service with the sink orders, which has read these messages, and the command line on its config. */
export async function serving(sent: Sent[], { sink = {}, server = {}, ...rest }: any = {}) {
  const [dir, topic, logs] = [scratchDir(), new MemoryTopic().send(...sent), [] as any[]]
  const given = { kafka: { brokers: ['127.0.0.1:1'] }, sinks: { orders: { ...ORDERS, ...sink } }, ...rest }
  const start = async (port: number) => {
    const config = { ...given, server: { port, ...server } }
    const service = await startOn(join(dir, 'data'), { orders: topic }, config, { logger: logInto(logs) })
    await service.caughtUp().catch(() => undefined)
    return service
  }
  const service = await start(0)
  const url = service.url as string
  const port = Number(new URL(url).port)
  writeFileSync(join(dir, 'upsink.yaml'), JSON.stringify({ ...given, server: { port, ...server } }))
  return {
    ...{ dir, topic, logs, service, url, port },
    startAgain: () => start(port),
    upsink: (...args: string[]) => cli(args, { cwd: dir }),
    spawnUpsink: (...args: string[]) => spawnCli(args, { cwd: dir }),
    read: (path: string) => fetch(url + path, { headers: server.token && { authorization: `Bearer ${server.token}` } }),
  }
}
