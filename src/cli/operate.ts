import { destinationsOf } from '../../connectors/destinations-settings.ts'
import type { Difference } from '../outbox/outbox.ts'
import type { SinkStatus } from '../service/sink.ts'
import { UpsinkError } from '../support/errors.ts'
import { print, printOutcome, wantsTable } from './output.ts'
import { type ServiceClient, withService, withSinkOrMap } from './service-client.ts'
import { countOf, TextTable } from './text-table.ts'

interface Options {
  readonly config: string
  readonly json?: boolean
  readonly table?: boolean
}

export function skip(sink: string, position: string, { config, json }: Options): Promise<void> {
  return withService(config, sink, async (client) => {
    if (client.offline)
      throw new UpsinkError('CONFIG', `No service is running. Start it with: upsink run --skip ${position}`)
    await client.line('POST', [sink, 'skip'], { position })
    await printOutcome(json, { sink, skipped: position }, `${sink} keeps ${position} as a dead letter, and goes on.`)
  })
}

export function pauseOrResume(
  verb: 'pause' | 'resume',
  sink: string,
  destination: string | undefined,
  { config, json }: Options,
): Promise<void> {
  return (destination === undefined ? withService : withSinkOrMap)(config, sink, async (client) => {
    await client.line('POST', destination === undefined ? [sink, verb] : [sink, 'destinations', destination, verb])
    const what = destination === undefined ? 'its source' : `forwarding to ${destination}`
    await printOutcome(json, { sink, destination, isPaused: verb === 'pause' }, `${sink} has ${verb}d ${what}.`)
  })
}

export function rewriteSegments(sink: string, { config, json }: Options): Promise<void> {
  return withService(config, sink, async (client) => {
    await client.line('POST', [sink, 'segments', 'rewrite'])
    const words = `The segments of ${sink} are sound now. Any that were damaged have been written again from the state.`
    await printOutcome(json, { sink, isRewritten: true }, words)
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
  options: Options,
): Promise<void> {
  const table = wantsTable(options) ? new TextTable() : undefined
  return withService(options.config, onlySink, async (client) => {
    for (const [sink, destination] of targetsOf(client, onlySink, onlyDestination, true)) {
      let count = 0
      for await (const lines of client.pages('POST', [sink, 'destinations', destination, 'verify'])) {
        const differences = lines.map((line) => {
          const { kind, key, expected = 'null', found = 'null' } = JSON.parse(line) as Difference
          return { sink, destination, kind, key, expected, found: found.replace(/[\r\n]/g, ' ') }
        })
        await print(table?.format(differences.map(differenceCells)) ?? differences.map(differenceLine).join(''))
        count += lines.length
      }
      const outcome =
        count === 0
          ? 'equals the table'
          : `differs in ${countOf(count, 'row')}; upsink resync ${sink} ${destination} mends it`
      process.stderr.write(`${sink}: ${destination} ${outcome}.\n`)
      if (count > 0) process.exitCode = 1
    }
  })
}

function differenceCells(difference: Record<string, string>): [string, string][] {
  return Object.entries(difference).map(([name, text]) => [name.toUpperCase(), text])
}

/** The key and the rows are JSON already. */
function differenceLine({ key, expected, found, ...place }: Record<string, string>): string {
  return `${JSON.stringify(place).slice(0, -1)},"key":${key},"expected":${expected},"found":${found}}\n`
}

export function resync(sink: string, onlyDestination: string | undefined, { config, json }: Options): Promise<void> {
  return withService(config, sink, async (client) => {
    const [level, paused]: string[][] = [[], []]
    for (const [, destination] of targetsOf(client, sink, onlyDestination, false)) {
      const status: SinkStatus = JSON.parse(await client.line('POST', [sink, 'destinations', destination, 'resync']))
      const list = status.destinations?.[destination]?.state === 'paused' ? paused : level
      list.push(destination)
    }
    for (const destination of level) await client.line('POST', [sink, 'delivered'], { destination })
    const lines = paused.map((name) => `${name} is paused, and is brought level after: upsink resume ${sink} ${name}`)
    if (level.length > 0) lines.push(`${sink} has brought ${level.join(', ')} level.`)
    await printOutcome(json, { sink, level, paused }, lines.join('\n'))
  })
}
