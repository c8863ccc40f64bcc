import { newCounters } from '../materializer/counters.ts'
import type { DestinationStatus } from '../outbox/outbox.ts'
import type { RunningStatus } from '../service/sink-runner.ts'
import type { Assignment } from './group/assignor.ts'
import type { Seat } from './seat.ts'

/** The one that most calls for attention comes first. */
const DESTINATION_STATES: readonly DestinationStatus['state'][] = [
  'stopped',
  'retrying',
  'paused',
  'connecting',
  'filling',
  'running',
]

function sumOf<T>(items: readonly T[], numberOf: (item: T) => number): number {
  return items.reduce((sum, item) => sum + numberOf(item), 0)
}

function sumEach<T extends object>(first: T, others: readonly T[]): T {
  const sums = Object.keys(first).map((name) => [
    name,
    sumOf([first, ...others], (one) => Number(one[name as keyof T] ?? 0)),
  ])
  return Object.fromEntries(sums)
}

/** Commits are counted over all shards, so `delivered` still rises as the destination gets on. */
function sumDestination(parts: readonly DestinationStatus[]): DestinationStatus {
  const [worst, ...others] = parts.toSorted(
    (a, b) => DESTINATION_STATES.indexOf(a.state) - DESTINATION_STATES.indexOf(b.state),
  )
  return {
    ...worst,
    delivered: sumOf(parts, ({ delivered }) => delivered),
    backlog: {
      ...worst.backlog,
      commits: sumOf(parts, ({ backlog }) => backlog.commits),
      bytes: sumOf(parts, ({ backlog }) => backlog.bytes),
      isHoldingSource: parts.some(({ backlog }) => backlog.isHoldingSource),
    },
    counters: sumEach(
      worst.counters,
      others.map(({ counters }) => counters),
    ),
  }
}

type Base = Pick<RunningStatus, 'status' | 'key' | 'match' | 'strategy'>

/** The sum of the shards that this instance owns. `base` has what the config says, for one that owns none. */
export function statusOf(
  base: Base,
  member: string,
  assignment: Assignment | undefined,
  seats: readonly Seat[],
): RunningStatus {
  const { members = [], shards = [] } = assignment ?? {}
  const summed = sumStatus(
    base,
    seats.flatMap(({ runner }) => runner?.status() ?? []),
  )
  const isLagKnown = assignment && !seats.some(({ role, isRestoring }) => role === 'owner' && isRestoring)
  const cluster = {
    member,
    members: members.map(({ id, url }) => ({ id, url })),
    shards: seats.map(({ role, isRestoring }, i) => ({
      owner: members[shards[i]?.owner ?? -1]?.id ?? null,
      standbys: shards[i]?.standbys.map((standby) => members[standby].id) ?? [],
      role,
      isRestoring,
    })),
  }
  return { ...summed, lag: isLagKnown ? summed.lag : null, cluster }
}

function sumStatus(base: Base, parts: readonly RunningStatus[]): RunningStatus {
  const names = new Set(parts.flatMap(({ destinations }) => Object.keys(destinations)))
  const destinations = Array.from(names, (name) => [
    name,
    sumDestination(parts.flatMap((part) => part.destinations[name] ?? [])),
  ])
  const missingTopics = [...new Set(parts.flatMap((part) => part.missingTopics ?? []))]
  const settled = parts.find(({ key }) => key !== null) ?? base
  return {
    status: parts.some(({ status }) => status === 'paused') ? 'paused' : base.status,
    lag: parts.some(({ lag }) => lag === null) ? null : sumOf(parts, ({ lag }) => lag ?? 0),
    heldBy: [...new Set(parts.flatMap(({ heldBy }) => heldBy))],
    ...(missingTopics.length > 0 && { missingTopics }),
    key: settled.key,
    match: settled.match,
    strategy: base.strategy,
    counters: sumEach(
      { ...newCounters(), heldMessages: 0 },
      parts.map(({ counters }) => counters),
    ),
    destinations: Object.fromEntries(destinations),
  }
}
