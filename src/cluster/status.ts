import { newCounters } from '../materializer/counters.ts'
import type { DestinationStatus } from '../outbox/outbox.ts'
import type { RunningStatus } from '../service/sink-runner.ts'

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

/** `base` has what the config says, for an instance that owns no shard. */
export function sumStatus(
  base: Pick<RunningStatus, 'status' | 'key' | 'match' | 'strategy'>,
  parts: readonly RunningStatus[],
): RunningStatus {
  const names = new Set(parts.flatMap(({ destinations }) => Object.keys(destinations)))
  const destinations = Array.from(names, (name) => [
    name,
    sumDestination(parts.flatMap((part) => part.destinations[name] ?? [])),
  ])
  const settled = parts.find(({ key }) => key !== null) ?? base
  return {
    status: parts.some(({ status }) => status === 'paused') ? 'paused' : base.status,
    lag: parts.some(({ lag }) => lag === null) ? null : sumOf(parts, ({ lag }) => lag ?? 0),
    heldBy: [...new Set(parts.flatMap(({ heldBy }) => heldBy))],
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
