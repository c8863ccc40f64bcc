import { formatBytes, shareOf, troublesOf } from '../dashboard/wording.ts'
import type { SinkStatus } from '../service/sink.ts'
import type { ClusterStatus } from '../service/sink-runner.ts'
import { harmless } from './harmless.ts'
import { print } from './output.ts'
import { withService } from './service-client.ts'
import { formatCount, textTable } from './text-table.ts'

interface Options {
  readonly config: string
  readonly json?: boolean
}

type Shown = Omit<SinkStatus, 'status'> & { readonly status: SinkStatus['status'] | 'offline' }

export function status(sink: string | undefined, { config, json }: Options): Promise<void> {
  return withService(config, sink, async (client) => {
    const answer: SinkStatus | SinkStatus[] = JSON.parse(await client.line('GET', sink === undefined ? [] : [sink]))
    const isIdle = ({ status }: SinkStatus): boolean =>
      Boolean(client.offline) && !['paused', 'stopped'].includes(status)
    const sinks = [answer].flat().map((one): Shown => (isIdle(one) ? { ...one, status: 'offline' } : one))
    if (json) return print(`${JSON.stringify(sink === undefined ? sinks : sinks[0])}\n`)
    const notes = sinks.flatMap((one) =>
      [...troublesOf(one), shareOf(one)].flatMap((note) => (note ? `${one.name}: ${note}` : [])),
    )
    if (client.offline) notes.push('No service is running. This is what the state holds.')
    const lines = notes.map((note) => `${harmless(note)}\n`).join('')
    const tables = [sinks.map(sinkLine), sinks.flatMap(destinationLines), sinks.flatMap(memberLines)]
    const sections = [...tables.map(textTable), lines]
    await print(sections.filter(Boolean).join('\n'))
  })
}

function sinkLine({ name, status, lag, counters }: Shown): Record<string, string> {
  return {
    SINK: name,
    STATUS: status,
    LAG: formatCount(lag),
    MESSAGES: formatCount(counters?.messages),
    ROWS: formatCount(counters?.rows),
    HIDDEN: formatCount(counters && counters.liveRows - counters.rows),
    UNMATCHED: formatCount(counters?.unmatchedRetractions),
    'DEAD LETTERS': formatCount(counters?.deadLetters),
  }
}

function destinationLines({ name, destinations = {} }: Shown): Record<string, string>[] {
  return Object.entries(destinations).map(([destination, { state, backlog, counters }]) => ({
    SINK: name,
    DESTINATION: destination,
    STATE: state,
    'COMMITS BEHIND': formatCount(backlog.commits),
    BACKLOG: formatBytes(backlog.bytes),
    WRITTEN: formatCount(counters.written),
    REJECTED: formatCount(counters.rejected),
  }))
}

function memberLines({ name, cluster }: Shown): Record<string, string>[] {
  if (!cluster) return []
  const numbers = (has: (shard: ClusterStatus['shards'][number]) => boolean): string =>
    cluster.shards.flatMap((shard, number) => (has(shard) ? number : [])).join(' ') || '-'
  return cluster.members.map(({ id, url }) => ({
    SINK: name,
    INSTANCE: `${url ?? id}${id === cluster.member ? ' (this one)' : ''}`,
    OWNS: numbers(({ owner }) => owner === id),
    'STANDS BY FOR': numbers(({ standbys }) => standbys.includes(id)),
  }))
}
