import { type ChildProcess, spawn } from 'node:child_process'
import { once } from 'node:events'
import { readFile } from 'node:fs/promises'
import { createInterface } from 'node:readline'
import type { Readable } from 'node:stream'

export interface Timing {
  readonly durationMs: number
  /** Zero where the system has no /proc. */
  readonly peakMiB: number
}

const running = new Set<ChildProcess>()
process.on('exit', () => {
  for (const child of running) child.kill('SIGKILL')
})

export function launch(command: string, args: readonly string[]): ChildProcess {
  const child = spawn(command, args, { stdio: ['ignore', 'pipe', 'inherit'] })
  running.add(child)
  return child.once('exit', () => running.delete(child))
}

/** What a process prints. Throws at the end if it failed. */
export async function* linesOf(command: string, args: readonly string[]): AsyncGenerator<string> {
  const child = launch(command, args)
  const ended = succeeded(child, args)
  ended.catch(() => {})
  yield* createInterface(child.stdout as Readable)
  await ended
}

/** Runs a process to its end. */
export async function measure(command: string, args: readonly string[]): Promise<Timing & { printed: string }> {
  const startedMs = performance.now()
  const child = launch(command, args)
  let printed = ''
  let peakMiB = 0
  child.stdout?.on('data', (chunk) => {
    printed += chunk
  })
  const watch = setInterval(async () => {
    peakMiB = Math.max(peakMiB, await peakMiBOf(child))
  }, 50)
  await succeeded(child, args).finally(() => clearInterval(watch))
  return { printed, peakMiB, durationMs: performance.now() - startedMs }
}

export async function peakMiBOf({ pid }: ChildProcess): Promise<number> {
  const status = await readFile(`/proc/${pid}/status`, 'utf8').catch(() => '')
  return Number(/VmHWM:\s+(\d+)/.exec(status)?.[1] ?? 0) >> 10
}

async function succeeded(child: ChildProcess, args: readonly string[]): Promise<void> {
  const [code, signal] = await once(child, 'close')
  if (code !== 0) throw new Error(`${args.join(' ')} ended with ${code ?? signal}`)
}
