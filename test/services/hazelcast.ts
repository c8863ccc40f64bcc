import { execFile } from 'node:child_process'
import { mkdtemp, rm, writeFile } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { parse, stringify } from 'yaml'
import { freePorts, JAVA_LAUNCHER, ServerProcess } from './process.ts'

/** For a short life on a small machine. */
const QUICK_START = ['-XX:TieredStopAtLevel=1', '-XX:+UseSerialGC', '-Xms128m', '-Xmx512m']

export interface Hazelcast {
  /** As host:port. */
  readonly members: string[]
  /** In the same order. One that is started again is empty. */
  readonly servers: ServerProcess[]
  /** Asks a real Java client for values, by key or by an SQL predicate. Gives a JSON array for each question. */
  askJava(questions: [map: string, by: 'long' | 'string' | 'json' | 'where', text: string][]): Promise<string[]>
  close(): Promise<void>
}

export interface HazelcastOptions {
  readonly members?: number
  /** How many of them start now; by default all. */
  readonly running?: number
  /** A member's config, to which the network's settings are added. */
  readonly yaml?: string
  /** With fewer, members join and leave sooner. */
  readonly partitions?: number
  readonly jvmOptions?: readonly string[]
}

/** Starts real members of the cluster "dev" on loopback. They call nothing outside. */
export async function startHazelcast(options: HazelcastOptions = {}): Promise<Hazelcast> {
  const {
    members: count = 1,
    running = count,
    partitions = 271,
    yaml = 'hazelcast: {}',
    jvmOptions = QUICK_START,
  } = options
  const dir = await mkdtemp(join(tmpdir(), 'upsink-hazelcast-'))
  const ports = await freePorts(count)
  const members = ports.map((port) => `127.0.0.1:${port}`)
  const servers: ServerProcess[] = []
  for (const port of ports) {
    const network = {
      port: { port, 'auto-increment': false },
      interfaces: { enabled: true, interfaces: ['127.0.0.1'] },
      join: {
        'auto-detection': { enabled: false },
        multicast: { enabled: false },
        'tcp-ip': { enabled: true, 'member-list': members, 'connection-timeout-seconds': 1 },
      },
    }
    const file = join(dir, `${port}.yaml`)
    await writeFile(file, stringify({ hazelcast: { ...parse(yaml).hazelcast, network } }))
    const properties = {
      config: file,
      'phone.home.enabled': false,
      'socket.bind.any': false,
      'partition.count': partitions,
      'heartbeat.interval.seconds': 1,
      'metrics.enabled': false,
      'wait.seconds.before.join': 0,
      'merge.first.run.delay.seconds': 5,
      'merge.next.run.delay.seconds': 5,
    }
    const flags = Object.entries(properties).map(([name, value]) => `-Dhazelcast.${name}=${value}`)
    const server: ServerProcess = new ServerProcess({
      command: JAVA_LAUNCHER,
      args: ['hazelcast', ...jvmOptions, ...flags, 'com.hazelcast.core.server.HazelcastMemberStarter'],
      logFile: join(dir, `${port}.log`),
      port,
      isReady: () => / is STARTED/.test(server.log().split(' is STARTING').at(-1) ?? ''),
    })
    if (servers.push(server) <= running) await server.start()
  }
  return {
    members,
    servers,
    async askJava(questions) {
      const run = promisify(execFile)(JAVA_LAUNCHER, ['hazelcast', ...QUICK_START, 'JavaClient', members[0]])
      run.child.stdin?.end(questions.map((words) => words.join('\t')).join('\n'))
      return (await run).stdout.trimEnd().split('\n')
    },
    async close() {
      await Promise.all(servers.map((server) => server.stop()))
      await rm(dir, { recursive: true, force: true })
    },
  }
}
