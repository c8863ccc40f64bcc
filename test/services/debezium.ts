import { mkdtemp, rm, writeFile } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { QUICK_JVM } from './kafka.ts'
import type { Postgres } from './postgres.ts'
import { JAVA_LAUNCHER, ServerProcess } from './process.ts'

export interface Debezium {
  /** Kills and starts the worker, which keeps the offsets that it has stored. */
  readonly process: ServerProcess
  /** Stops it for good, and removes its offsets. */
  close(): Promise<void>
}

/**
 * Debezium's real Postgres connector in a standalone Kafka Connect worker, with its defaults but for `properties`.
 * The table public.orders goes to the topic PREFIX.public.orders. Each start resolves once it streams the log.
 */
export async function startDebezium(
  brokers: readonly string[],
  postgres: Postgres,
  prefix: string,
  properties: Readonly<Record<string, string>>,
): Promise<Debezium> {
  const dir = await mkdtemp(join(tmpdir(), 'upsink-debezium-'))
  const write = async (name: string, settings: object) => {
    const lines = Object.entries(settings).map(([key, value]) => `${key}=${value}\n`)
    await writeFile(join(dir, name), lines.join(''))
    return join(dir, name)
  }
  const worker = await write('worker.properties', {
    'bootstrap.servers': brokers,
    listeners: 'http://127.0.0.1:0',
    'key.converter': 'org.apache.kafka.connect.json.JsonConverter',
    'value.converter': 'org.apache.kafka.connect.json.JsonConverter',
    'offset.storage.file.filename': join(dir, 'offsets'),
    'plugin.discovery': 'service_load',
  })
  const connector = await write('connector.properties', {
    name: prefix,
    'connector.class': 'io.debezium.connector.postgresql.PostgresConnector',
    'plugin.name': 'pgoutput',
    'topic.prefix': prefix,
    'database.hostname': '127.0.0.1',
    'database.port': postgres.port,
    'database.user': 'postgres',
    'database.dbname': 'postgres',
    ...properties,
  })
  const streaming = "SELECT pid FROM pg_stat_replication WHERE state IN ('catchup', 'streaming')"
  const seen = new Set<number>()
  const server = await new ServerProcess({
    command: JAVA_LAUNCHER,
    args: ['debezium', ...QUICK_JVM, '-Xmx512m', 'org.apache.kafka.connect.cli.ConnectStandalone', worker, connector],
    logFile: join(dir, 'output.log'),
    // A killed worker's connection may linger for a moment.
    isReady: async () => (await postgres.query(streaming)).some(({ pid }) => !seen.has(pid) && seen.add(pid)),
  }).start()
  return { process: server, close: () => server.stop().then(() => rm(dir, { recursive: true, force: true })) }
}
