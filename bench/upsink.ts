import type { ChildProcess } from 'node:child_process'
import { once } from 'node:events'
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { Readable } from 'node:stream'
import { setTimeout as sleep } from 'node:timers/promises'
import { fileURLToPath } from 'node:url'
import { freePort } from '../test/services/process.ts'
import { checkTable, type Input } from './input.ts'
import { launch, linesOf, measure, peakMiBOf, type Timing } from './processes.ts'
import type { Stage } from './stage.ts'

export const BIN = fileURLToPath(new URL('../dist/src/cli/main.js', import.meta.url))

export async function runUpsink(stage: Stage, input: Input): Promise<Timing> {
  const output = await stage.addOutput()
  if (stage.options.job === 'file') return replay(stage, input, output)
  const latest = stage.postgres
    ? { type: 'postgres', url: stage.postgres.url, table: output }
    : { type: 'kafka', topic: output }
  const config = writeConfig(stage, input, output, await freePort(), { latest })
  const timing = await measure(process.execPath, [BIN, 'run', '-c', config, '--exit-when-caught-up'])
  await stage.checkOutput('upsink', output, input)
  return timing
}

async function replay({ options, dir }: Stage, input: Input, name: string): Promise<Timing> {
  const { shape, match, strategy, memory } = options
  const args = [BIN, 'replay', input.file, '--format', input.spelling.format, '--key', shape.key.join(',')]
  args.push('--match', match, '--strategy', strategy, '--state', join(dir, name), '--memory', memory)
  const timing = await measure(process.execPath, [...args, '--emit', 'none'])
  await checkTable('upsink', shape, input, linesOf(process.execPath, [...args, '--emit', 'table']))
  return timing
}

/** Reads the whole topic, is killed as soon as it has, and is timed from its next start until it is ready. */
export async function restartUpsink(stage: Stage, input: Input): Promise<Timing> {
  const port = await freePort()
  const args = [BIN, 'run', '-c', writeConfig(stage, input, await stage.addOutput(), port, {})]
  await kill(await untilReady(launch(process.execPath, args), port))
  const startedMs = performance.now()
  const service = await untilReady(launch(process.execPath, args), port)
  const timing = { durationMs: performance.now() - startedMs, peakMiB: await peakMiBOf(service) }
  const { body } = await fetch(`http://127.0.0.1:${port}/sinks/orders/rows`)
  await checkTable('upsink', stage.options.shape, input, createInterface(Readable.from(body ?? [])))
  await kill(service)
  return timing
}

export async function untilReady(service: ChildProcess, port: number): Promise<ChildProcess> {
  while (service.exitCode === null && service.signalCode === null) {
    const response = await fetch(`http://127.0.0.1:${port}/ready`).catch(() => undefined)
    await response?.arrayBuffer()
    if (response?.ok) return service
    await sleep(20)
  }
  throw new Error('upsink ended before it was ready')
}

export async function kill(service: ChildProcess, signal: NodeJS.Signals = 'SIGKILL'): Promise<void> {
  service.kill(signal)
  await once(service, 'exit')
}

export function writeConfig(
  stage: Stage,
  input: Input,
  name: string,
  port: number,
  destinations: object,
  group = name,
): string {
  const { job, shape, match, strategy, memory } = stage.options
  const registry = input.schemas && { url: stage.registry?.url }
  const source = { topics: [input.name], format: input.spelling.format, registry }
  const config = {
    state: { dir: join(stage.dir, name), memory },
    kafka: { brokers: stage.kafka?.brokers, group },
    server: { port },
    cluster: { enabled: job === 'cluster' },
    sinks: { orders: { source, key: shape.key, match, strategy, destinations } },
  }
  const path = join(stage.dir, `${name}.yaml`)
  writeFileSync(path, JSON.stringify(config))
  return path
}
