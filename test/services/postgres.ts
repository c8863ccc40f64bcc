import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import pg from 'pg'
import { freePort, ServerProcess } from './process.ts'

export interface Postgres {
  readonly port: number
  /** Of the database postgres, as the superuser postgres, who needs no password. */
  readonly url: string
  /** Runs on a connection of its own, so it works across restarts. Several statements give the last one's rows. */
  query(text: string, values?: unknown[]): Promise<any[]>
  /** Stops the server as a crash would, and keeps its data. */
  stop(): Promise<void>
  start(): Promise<void>
  /** Stops the server and removes its data. */
  close(): Promise<void>
}

/** Starts a real PostgreSQL on loopback, with logical decoding. */
export async function startPostgres(): Promise<Postgres> {
  const dir = await mkdtemp(join(tmpdir(), 'upsink-postgres-'))
  const port = await freePort()
  const url = `postgres://postgres@127.0.0.1:${port}/postgres`

  async function query(text: string, values?: unknown[]) {
    const client = new pg.Client(url).on('error', () => {})
    await client.connect()
    try {
      return [await client.query(text, values)].flat().at(-1)!.rows
    } finally {
      await client.end()
    }
  }

  const server = await new ServerProcess({
    command: fileURLToPath(new URL('postgres-server', import.meta.url)),
    args: [dir, String(port)],
    logFile: join(dir, 'server.log'),
    isReady: () => query('SELECT 1').then(Boolean, () => false),
  }).start()
  const stop = () => server.stop('SIGQUIT')
  return {
    port,
    url,
    query,
    stop,
    start: async () => void (await server.start()),
    close: () => stop().then(() => rm(dir, { recursive: true, force: true })),
  }
}
