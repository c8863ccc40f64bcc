import type { Service } from '../service/service.ts'
import { UpsinkError } from '../support/errors.ts'
import type { Outside } from './outside.ts'

export function throwIfStopped(service: Service): void {
  for (const { error } of service.status()) if (error) throw new UpsinkError(error.code, error.message)
}

/** What time will still bring about, each as a clause. Throws what has stopped a sink or a destination. */
export function* unfinishedWork(service: Service, outside: Outside): Generator<string> {
  throwIfStopped(service)
  for (const { table } of service.runners) {
    const { name, materializer, normalizer } = table
    const { status, lag, heldBy = [], destinations = {} } = service.sink(name).status()
    if (lag !== 0 && status !== 'paused') yield `${name} has ${lag} messages to read (${heldBy.join(', ')})`
    if (materializer.waiting.count + normalizer.held.count > 0) yield `${name} waits for the other half of an update`
    for (const [destination, { state, backlog, lastError }] of Object.entries(destinations)) {
      if (state === 'stopped') throw new UpsinkError('DESTINATION', lastError?.message ?? `${destination} has stopped.`)
      if (state === 'paused' || outside.destinationsOf(name).get(destination)?.isDown) continue
      // With no key yet there is nothing to fill it with.
      const isBehind = backlog.commits > 0 || (state !== 'running' && table.catalog.shape !== undefined)
      if (isBehind) yield `the destination ${destination} of ${name} is behind (${lastError?.message ?? state})`
    }
  }
}
