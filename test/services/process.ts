import { type ChildProcess, type SpawnOptions, spawn } from 'node:child_process'
import { randomInt } from 'node:crypto'
import { once } from 'node:events'
import { closeSync, openSync, readFileSync } from 'node:fs'
import { connect, createServer } from 'node:net'
import { setTimeout as sleep } from 'node:timers/promises'
import { fileURLToPath } from 'node:url'

/** `java PEER [JVM OPTION...] CLASS [ARGUMENT...]`, where PEER is a folder beside it that holds a pom.xml. */
export const JAVA_LAUNCHER = fileURLToPath(new URL('java', import.meta.url))

/** Below those that the system hands to connections, which would take a server's port while it starts or restarts. */
const [FIRST_PORT, PORT_COUNT] = [10_000, 22_000]
const given = new Set<number>()

/** Distinct loopback ports that were free a moment ago. */
export async function freePorts(count: number): Promise<number[]> {
  const ports: number[] = []
  while (ports.length < count) {
    const port = FIRST_PORT + randomInt(PORT_COUNT)
    if (given.has(port)) continue
    given.add(port)
    const server = createServer().listen(port, '127.0.0.1')
    if (!(await once(server, 'listening').catch(() => undefined))) continue
    await once(server.close(), 'close')
    ports.push(port)
  }
  return ports
}

export async function freePort(): Promise<number> {
  return (await freePorts(1))[0]
}

export async function isListening(port: number): Promise<boolean> {
  const socket = connect(port, '127.0.0.1')
  try {
    await once(socket, 'connect')
    return true
  } catch {
    return false
  } finally {
    socket.destroy()
  }
}

export interface ServerOptions {
  readonly command: string
  readonly args: readonly string[]
  /** Takes both output streams, and is quoted if the server ends before it is ready. */
  readonly logFile: string
  /** The server is ready once this port accepts connections and `isReady` holds; either may be left out. */
  readonly port?: number
  readonly isReady?: () => boolean | Promise<boolean>
  readonly spawn?: Pick<SpawnOptions, 'cwd' | 'env' | 'uid' | 'gid'>
}

const running = new Set<ChildProcess>()
process.on('exit', () => {
  for (const child of running) child.kill('SIGKILL')
})

/** A server in the foreground of a child process, which can be stopped and started again. It never outlives the tests. */
export class ServerProcess {
  readonly #options: ServerOptions
  #child: ChildProcess | undefined

  constructor(options: ServerOptions) {
    this.#options = options
  }

  log(): string {
    return readFileSync(this.#options.logFile, 'utf8')
  }

  async start(): Promise<this> {
    const { command, args, logFile, port, isReady } = this.#options
    const log = openSync(logFile, 'a')
    const child = spawn(command, args, { ...this.#options.spawn, stdio: ['ignore', log, log] })
    closeSync(log)
    await once(child, 'spawn')
    this.#child = child
    running.add(child)
    child.once('exit', () => running.delete(child))
    while (running.has(child)) {
      if ((port === undefined || (await isListening(port))) && (!isReady || (await isReady()))) return this
      await sleep(100)
    }
    throw new Error(`${command} ended before it was ready:\n${this.log().slice(-4000)}`)
  }

  async stop(signal: NodeJS.Signals = 'SIGKILL'): Promise<void> {
    const child = this.#child
    if (!child || !running.has(child)) return
    child.kill(signal)
    await once(child, 'exit')
  }

  signal(signal: NodeJS.Signals): void {
    this.#child?.kill(signal)
  }

  async restart(signal?: NodeJS.Signals): Promise<void> {
    await this.stop(signal)
    await this.start()
  }
}
