import { formatBytes, shareOf, troublesOf } from '../dashboard/wording.ts'
import type { StandaloneMapStatus } from '../map/standalone/kept-map.ts'
import type { SinkStatus } from '../service/sink.ts'
import type { ClusterStatus } from '../service/sink-runner.ts'
import { harmless } from './harmless.ts'
import { print } from './output.ts'
import { withSinkOrMap } from './service-client.ts'
import { formatCount, textTable } from './text-table.ts'

interface Options {
  readonly config: string
  readonly json?: boolean
}

type Shown = Omit<SinkStatus, 'status'> & { readonly status: SinkStatus['status'] | 'offline' }

export function status(name: string | undefined, { config, json }: Options): Promise<void> {
  return withSinkOrMap(config, name, async (client) => {
    const { offline } = client
    const isIdle = ({ status }: SinkStatus): boolean => Boolean(offline) && !['paused', 'stopped'].includes(status)
    const isOfMap = name !== undefined && client.isMap(name)
    const answer = isOfMap ? '[]' : await client.line('GET', name === undefined ? [] : [name])
    const sinks = [JSON.parse(answer)]
      .flat()
      .map((sink): Shown => (isIdle(sink) ? { ...sink, status: 'offline' } : sink))
    const maps: StandaloneMapStatus[] = []
    for (const map of offline ? [] : Object.keys(client.config.maps))
      if ((name ?? map) === map) maps.push(JSON.parse(await client.line('GET', [map])))
    const all = [...sinks, ...maps]
    if (json) return print(`${JSON.stringify(name === undefined ? all : all[0])}\n`)
    const notes = all.flatMap((one) =>
      [...troublesOf(one), shareOf(one)].flatMap((note) => (note ? `${one.name}: ${note}` : [])),
    )
    for (const { name, error } of offline ? [] : sinks)
      if (error?.position) notes.push(`To go on without a restart: upsink skip ${name} ${error.position}`)
    if (offline) notes.push('No service is running. This is what the state holds.')
    const tables = [sinks.map(sinkLine), maps.map(mapLine), all.flatMap(destinationLines), sinks.flatMap(memberLines)]
    const sections = [...tables.map(textTable), notes.map((note) => `${harmless(note)}\n`).join('')]
    await print(sections.filter(Boolean).join('\n'))
  })
}

function mapLine({ name, status, stats, deadLetters }: StandaloneMapStatus): Record<string, string> {
  return {
    MAP: name,
    STATUS: status,
    'IN MEMORY': formatCount(stats.entries),
    'DEAD LETTERS': formatCount(deadLetters),
  }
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

function destinationLines({ name, destinations = {} }: Omit<SinkStatus, 'status'>): Record<string, string>[] {
  return Object.entries(destinations).map(([destination, { state, backlog, counters }]) => ({
    FROM: name,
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
