import { execFile } from 'node:child_process'
import { mkdtemp, rm, writeFile } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { freePorts, JAVA_LAUNCHER, ServerProcess } from './process.ts'

/** A test's broker is short-lived, so the optimising compiler would only take the cores from the test. */
export const QUICK_JVM = ['-XX:TieredStopAtLevel=1', '-XX:+UseSerialGC']

export interface KafkaOptions {
  /** Further listeners, as name and security protocol. */
  readonly listeners?: Readonly<Record<string, string>>
  readonly properties?: Readonly<Record<string, string | number | boolean>>
  /** For `kafka-storage format`, such as `--add-scram`. */
  readonly formatArgs?: readonly string[]
  /** In place of those that suit a short test. */
  readonly jvmOptions?: readonly string[]
  /** Makes it a plain broker in the cluster of this node 1. */
  readonly joins?: KafkaServer
  /** Of one that joins; by default 2. */
  readonly nodeId?: number
}

export interface KafkaServer {
  /** The plain listener. */
  readonly brokers: string[]
  /** The port of each listener. */
  readonly ports: Readonly<Record<string, number>>
  /** Has a folder for each partition. */
  readonly logDir: string
  /** Stops and starts the broker on the same ports and data. */
  readonly process: ServerProcess
  /** Stops it for good, and removes its data. */
  close(): Promise<void>
}

/** The brokers that all server tests share: those that UPSINK_TEST_BROKERS names, or one that the global setup started. */
export function sharedBrokers(): string[] {
  const named = process.env.UPSINK_TEST_BROKERS
  if (!named) throw new Error('no shared broker: run this test in the "servers" project')
  return named.split(',')
}

/** One real Apache Kafka node on loopback, for a test that must restart it or needs its own settings. */
export async function startKafka(options: KafkaOptions = {}): Promise<KafkaServer> {
  const dir = await mkdtemp(join(tmpdir(), 'upsink-kafka-'))
  const protocols = { PLAINTEXT: 'PLAINTEXT', CONTROLLER: 'PLAINTEXT', ...options.listeners }
  const names = Object.keys(protocols).filter((name) => !options.joins || name !== 'CONTROLLER')
  const ports = Object.fromEntries((await freePorts(names.length)).map((port, i) => [names[i], port]))
  const addresses = (listed: string[]) => listed.map((name) => `${name}://127.0.0.1:${ports[name]}`)
  const properties = {
    'process.roles': options.joins ? 'broker' : 'broker,controller',
    'node.id': options.joins ? (options.nodeId ?? 2) : 1,
    'controller.quorum.voters': `1@127.0.0.1:${(options.joins?.ports ?? ports).CONTROLLER}`,
    'controller.listener.names': 'CONTROLLER',
    listeners: addresses(names),
    'advertised.listeners': addresses(names.filter((name) => name !== 'CONTROLLER')),
    'listener.security.protocol.map': Object.entries(protocols).map((pair) => pair.join(':')),
    'log.dirs': join(dir, 'log'),
    'offsets.topic.replication.factor': 1,
    'offsets.topic.num.partitions': 1,
    'transaction.state.log.replication.factor': 1,
    'transaction.state.log.min.isr': 1,
    'transaction.state.log.num.partitions': 1,
    'group.initial.rebalance.delay.ms': 0,
    'group.min.session.timeout.ms': 1000,
    'log.cleaner.backoff.ms': 250,
    // A killed broker may register again only once its session has run out.
    'broker.session.timeout.ms': 3000,
    'broker.heartbeat.interval.ms': 500,
    ...options.properties,
  }
  const file = join(dir, 'server.properties')
  const lines = Object.entries(properties).map(([name, value]) => `${name}=${value}\n`)
  await writeFile(file, lines.join(''))

  const format = ['kafka.tools.StorageTool', 'format', '-t', 'dXBzaW5rLXRlc3RzLTAwMQ', '-c', file]
  await promisify(execFile)(JAVA_LAUNCHER, ['kafka', ...QUICK_JVM, ...format, ...(options.formatArgs ?? [])])
  const server = await new ServerProcess({
    command: JAVA_LAUNCHER,
    args: ['kafka', ...(options.jvmOptions ?? [...QUICK_JVM, '-Xmx768m']), 'kafka.Kafka', file],
    logFile: join(dir, 'output.log'),
    port: ports.PLAINTEXT,
  }).start()
  return {
    brokers: [`127.0.0.1:${ports.PLAINTEXT}`],
    ports,
    logDir: properties['log.dirs'],
    process: server,
    async close() {
      await server.stop()
      await rm(dir, { recursive: true, force: true })
    },
  }
}
