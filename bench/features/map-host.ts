// What the map's benchmarks share: the real service, reading a file in place of Kafka.

import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { createFileSource } from '../../connectors/file/source.ts'
import { checkConfig, describeProblem } from '../../src/config/schema.ts'
import type { MapOptions } from '../../src/map/config/schema.ts'
import { Service } from '../../src/service/service.ts'
import type { Sink } from '../../src/service/sink.ts'
import { connectorsFor } from '../../src/service/wiring.ts'
import { hasCode } from '../../src/support/errors.ts'
import { createLog } from '../../src/support/log.ts'

export async function inScratchDir<Result>(work: (dir: string) => Promise<Result>): Promise<Result> {
  const dir = await mkdtemp(join(tmpdir(), 'upsink-bench-'))
  return work(dir).finally(() => rm(dir, { recursive: true, force: true }))
}

export interface Feeding {
  readonly file: string
  readonly format: string
  readonly map: MapOptions | undefined
}

/** Runs the work once a new sink, keyed by `id`, has read all of the file. */
export function withFedSink<Result>(feeding: Feeding, work: (sink: Sink) => Promise<Result>): Promise<Result> {
  return withFedService(feeding, (service) => work(service.sink('orders')))
}

export function withFedService<Result>(
  { file, format, map }: Feeding,
  work: (service: Service) => Promise<Result>,
): Promise<Result> {
  return inScratchDir(async (dir) => {
    const orders = { source: { topics: ['orders'], format }, key: ['id'], match: 'row', map }
    const checked = checkConfig({
      state: { dir },
      kafka: { brokers: ['127.0.0.1:1'] },
      server: { port: 0 },
      log: { level: 'warn' },
      sinks: { orders },
    })
    if ('problems' in checked) throw new Error(checked.problems.map(describeProblem).join('\n'))
    const source = createFileSource({ paths: [file], log: createLog('warn') })
    const service = await Service.start(checked.config, {
      connectors: async (...given) => ({ ...(await connectorsFor(...given)), source }),
    })
    try {
      // The sink stops at the end of the file, which may come before it has said that it is caught up.
      await service
        .caughtUp()
        .catch((error: unknown) => (hasCode(error, 'STOPPED') ? undefined : Promise.reject(error)))
      return await work(service)
    } finally {
      await service.close()
    }
  })
}

export function median(figures: readonly number[]): number {
  return [...figures].sort((a, b) => a - b)[figures.length >> 1]
}

export function cpuMs(): number {
  const { user, system } = process.cpuUsage()
  return (user + system) / 1000
}
