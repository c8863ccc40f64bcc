import { json } from 'node:stream/consumers'
import { destinationsOf } from '../../connectors/destinations-settings.ts'
import type { Difference } from '../outbox/outbox.ts'
import type { SinkStatus } from '../service/sink.ts'
import { UpsinkError } from '../support/errors.ts'
import { print } from './output.ts'
import { type ServiceClient, withService } from './service-client.ts'

interface Options {
  readonly config: string
}

export function skip(sink: string, position: string, { config }: Options): Promise<void> {
  return withService(config, sink, async (client) => {
    if (client.offline)
      throw new UpsinkError('CONFIG', `No service is running. Start it with: upsink run --skip ${position}`)
    await client.call('POST', [sink, 'skip'], { position })
    await print(`${sink} keeps ${position} as a dead letter, and goes on.\n`)
  })
}

export function pauseOrResume(
  verb: 'pause' | 'resume',
  sink: string,
  destination: string | undefined,
  { config }: Options,
): Promise<void> {
  return withService(config, sink, async (client) => {
    await client.call('POST', destination === undefined ? [sink, verb] : [sink, 'destinations', destination, verb])
    await print(`${sink} has ${verb}d ${destination === undefined ? 'its source' : `forwarding to ${destination}`}.\n`)
  })
}

/** The named destination, or all of those that can be listed. */
function targetsOf(
  { config }: ServiceClient,
  sink: string | undefined,
  destination: string | undefined,
  isListed: boolean,
): [string, string][] {
  if (sink !== undefined && destination !== undefined) return [[sink, destination]]
  const targets = (sink === undefined ? Object.keys(config.sinks) : [sink]).flatMap((name) =>
    destinationsOf(config, name)
      .filter(({ options }) => !isListed || options.type !== 'http')
      .map((settings): [string, string] => [name, settings.name]),
  )
  if (targets.length === 0)
    throw new UpsinkError('CONFIG', `There is no ${isListed ? 'Postgres or Kafka ' : ''}destination.`)
  return targets
}

export function verify(
  onlySink: string | undefined,
  onlyDestination: string | undefined,
  { config }: Options,
): Promise<void> {
  return withService(config, onlySink, async (client) => {
    for (const [sink, destination] of targetsOf(client, onlySink, onlyDestination, true)) {
      let count = 0
      for await (const line of client.lines('POST', [sink, 'destinations', destination, 'verify'])) {
        const { kind, key, expected = 'null', found = 'null' } = JSON.parse(line) as Difference
        const place = JSON.stringify({ sink, destination, kind }).slice(1, -1)
        await print(`{${place},"key":${key},"expected":${expected},"found":${found.replace(/[\r\n]/g, ' ')}}\n`)
        count++
      }
      const outcome =
        count === 0
          ? 'equals the table'
          : `differs in ${count} ${count === 1 ? 'row' : 'rows'}; upsink resync ${sink} ${destination} mends it`
      process.stderr.write(`${sink}: ${destination} ${outcome}.\n`)
      if (count > 0) process.exitCode = 1
    }
  })
}

export function resync(sink: string, onlyDestination: string | undefined, { config }: Options): Promise<void> {
  return withService(config, sink, async (client) => {
    const destinations = targetsOf(client, sink, onlyDestination, false).map(([, destination]) => destination)
    const moving: string[] = []
    for (const destination of destinations) {
      const status = (await json(
        await client.call('POST', [sink, 'destinations', destination, 'resync']),
      )) as SinkStatus
      if (status.destinations?.[destination].state !== 'paused') moving.push(destination)
      else await print(`${destination} is paused, and is brought level after: upsink resume ${sink} ${destination}\n`)
    }
    for (const destination of moving) await client.call('POST', [sink, 'delivered'], { destination })
    if (moving.length > 0) await print(`${sink} has brought ${moving.join(', ')} level.\n`)
  })
}
