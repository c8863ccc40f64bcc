import { once } from 'node:events'
import { setTimeout } from 'node:timers/promises'
import { combineLatest, filter, firstValueFrom } from 'rxjs'
import { Service } from '../service/service.ts'
import type { SinkRunner } from '../service/sink-runner.ts'
import { messageOf, UpsinkError } from '../support/errors.ts'
import { onStopSignal } from './output.ts'
import { loadServiceConfig } from './service-config.ts'
import { tuneProcess } from './tuning.ts'

/** How long a sink that has stopped may go on delivering what it had committed, before the process ends. */
const LAST_DELIVERY_MS = 5000

interface Options {
  readonly config: string
  readonly exitWhenCaughtUp?: boolean
  readonly rebuild?: string[]
  readonly acceptCutSource?: boolean
  readonly skip?: string[]
}

export async function run({ config: path, exitWhenCaughtUp, ...options }: Options): Promise<void> {
  const stopping = new AbortController()
  const { signal } = stopping
  const signalled = once(signal, 'abort').then(() => [])
  onStopSignal(() => stopping.abort())
  const config = await loadServiceConfig(path)
  const service = await Service.start(config, { ...options, signal }).catch((error: unknown) => {
    if (!signal.aborted) throw error
  })
  if (!service) return
  tuneProcess(config.state.memory)
  const work = exitWhenCaughtUp ? drainAll(service) : untilAllStopped(service)
  const failures = await Promise.race([work, signalled]).finally(() => service.close())
  if (failures.length > 0) throw new UpsinkError('STOPPED', failures.join('\n'))
}

/** Gives a line for each sink or map that did not get there. */
async function drainAll(service: Service): Promise<string[]> {
  const outcomes = service.sinks.map(async (sink) => {
    try {
      await sink.shards.drain()
      return []
    } catch (error) {
      await deliverLast(sink.shards.runners)
      return [`${sink.name}: ${messageOf(error)}`]
    }
  })
  const deliveries = [...service.maps].map(
    async ([name, map]) =>
      map.delivered?.().then(
        () => [],
        (error: unknown) => [`${name}: ${messageOf(error)}`],
      ) ?? [],
  )
  return (await Promise.all([...outcomes, ...deliveries])).flat()
}

/** A service with nothing left to run ends, so that whatever supervises it takes notice. Its maps are something. */
async function untilAllStopped(service: Service): Promise<string[]> {
  if (service.maps.size > 0) return new Promise(() => undefined)
  const errors$ = combineLatest(service.sinks.map(({ shards }) => shards.error$))
  await firstValueFrom(errors$.pipe(filter((errors) => errors.every(Boolean))), { defaultValue: [] })
  const failures = service.status().map(({ name, error }) => `${name}: ${error?.message}`)
  await deliverLast(service.runners)
  return failures
}

async function deliverLast(runners: readonly SinkRunner[]): Promise<void> {
  const delivering = runners.filter((runner) => runner.hasOutbox).map((runner) => runner.deliveredWherePossible())
  await Promise.race([Promise.allSettled(delivering), setTimeout(LAST_DELIVERY_MS)])
}
