import { UpsinkError } from '../../../src/support/errors.ts'
import type { Cluster } from '../client/cluster.ts'
import type { Placement } from '../client/metadata.ts'

/** A time, an offset for every partition, or an offset for each of some partitions, by their numbers. */
export type Bound = Date | number | ReadonlyMap<number, number>

/** Part of some topics. It ends, at the latest, with what they hold when the reading begins. */
export interface TopicRange {
  readonly topics: readonly string[]
  /** By default all. */
  readonly partitions?: readonly number[] | undefined
  /** Included. */
  readonly from?: Bound | undefined
  /** Left out. */
  readonly until?: Bound | undefined
}

export interface PartitionRange {
  readonly placement: Placement
  /** Where the log starts now. */
  readonly startOffset: number
  readonly fromOffset: number
  readonly toOffset: number
}

/** One attempt to turn a range into offsets. */
export async function findRanges(cluster: Cluster, range: TopicRange): Promise<PartitionRange[]> {
  const all = await cluster.partitions(range.topics)
  const missing = range.topics.find((topic) => !all.some((placement) => placement.topic === topic))
  if (missing !== undefined) throw new UpsinkError('SOURCE', `There is no topic ${missing}.`)
  const named = [range.from, range.until].flatMap((bound) => (bound instanceof Map ? [...bound.keys()] : []))
  const unknown = [...(range.partitions ?? []), ...named].find((number) => !all.some((one) => one.partition === number))
  if (unknown !== undefined)
    throw new UpsinkError('CONFIG', `There is no partition ${unknown} in ${range.topics.join(', ')}.`)

  const placements = all.filter(({ partition }) => range.partitions?.includes(partition) ?? true)
  const [starts, ends] = await Promise.all([
    cluster.offsets(placements, 'start'),
    cluster.offsets(placements, 'stable'),
  ])
  const offsetsOf = async (bound: Bound | undefined, defaults: number[]): Promise<number[]> => {
    const byTime = bound instanceof Date ? await cluster.offsets(placements, bound) : []
    return placements.map(({ partition }, i) => {
      if (bound instanceof Date) return byTime[i] < 0 ? ends[i] : Math.min(byTime[i], ends[i])
      const offset = (typeof bound === 'number' ? bound : bound?.get(partition)) ?? defaults[i]
      return Math.min(Math.max(offset, starts[i]), ends[i])
    })
  }
  const [froms, tos] = await Promise.all([offsetsOf(range.from, starts), offsetsOf(range.until, ends)])
  return placements.map((placement, i) => ({
    placement,
    startOffset: starts[i],
    fromOffset: froms[i],
    toOffset: Math.max(froms[i], tos[i]),
  }))
}
