import type { Logger } from 'pino'
import type { Partition } from '../../../src/changelog/message.ts'
import type { Positions } from '../../../src/pipeline/source.ts'
import { UpsinkError } from '../../../src/support/errors.ts'
import { parseTime } from '../../../src/support/times.ts'
import { Cluster } from '../client/cluster.ts'
import { withCode } from '../client/errors.ts'
import { Access } from '../client/link.ts'
import { describePartition } from '../client/metadata.ts'
import { Outage } from '../client/retry.ts'
import type { KafkaConnection } from '../config.ts'
import { ACCEPT_CUT_ADVICE } from './fetcher.ts'
import { positionAt } from './positions.ts'

/** Where a rebuild begins to read. */
export interface StartPoint {
  /** By "TOPIC:PARTITION". */
  readonly offsets: ReadonlyMap<string, number>
  /** For the other partitions: an offset, which is 0 for the start, or a time. */
  readonly rest: number | Date
}

export interface PartitionStart extends Partition {
  readonly offset: number
  /** Of what the partition holds. */
  readonly start: number
  readonly end: number
}

export interface StartQuestion {
  readonly connection: KafkaConnection
  readonly topics: readonly string[]
  readonly point: StartPoint
  readonly acceptCutSource: boolean
  readonly log: Logger
}

/** From any number of "TOPIC:PARTITION:OFFSET", and at most one of "start", an offset and a time. */
export function parseStartPoint(texts: readonly string[]): StartPoint {
  const offsets = new Map<string, number>()
  let rest: number | Date | undefined
  for (const text of texts) {
    const refusal = (cause: string): UpsinkError => new UpsinkError('CONFIG', `--to ${text}: ${cause}.`)
    const [, name, digits] = /^(?:([\w.-]+:\d+):)?(\d{1,15})$/.exec(text === 'start' ? '0' : text) ?? []
    const timeMs = parseTime(text)
    if (timeMs === undefined && (digits === undefined || /^\d{4}-\d\d-\d\dT\d\d:/.test(text)))
      throw refusal('expected start, an offset, TOPIC:PARTITION:OFFSET, or a time such as 2026-05-01T14:05:00Z')
    const isNamed = timeMs === undefined && name !== undefined
    if (isNamed ? offsets.has(name) : rest !== undefined) throw refusal('another --to covers the same partitions')
    if (isNamed) offsets.set(name, Number(digits))
    else rest = digits !== undefined && name === undefined ? Number(digits) : new Date(timeMs as number)
  }
  return { offsets, rest: rest ?? 0 }
}

/** Asks Kafka what the point is in each partition, and waits for that through an outage. */
export async function findStart(
  question: StartQuestion,
): Promise<{ partitions: PartitionStart[]; positions: Positions }> {
  const cluster = new Cluster(new Access(question.connection))
  try {
    return await new Outage("find the source's offsets", question.log).outlast(
      () => ask(cluster, question),
      cluster.signal,
    )
  } catch (error) {
    throw withCode(error, 'SOURCE')
  } finally {
    cluster.close()
  }
}

async function ask(cluster: Cluster, { topics, point, acceptCutSource }: StartQuestion): ReturnType<typeof findStart> {
  const layouts = (await cluster.metadata(topics)).topics
  const missing = topics.find((topic) => !layouts.has(topic))
  if (missing) throw new UpsinkError('SOURCE', `The topic ${missing} does not exist.`)
  const placements = [...layouts.values()].flatMap(({ partitions }) => partitions)
  const unknown = [...point.offsets.keys()].find((name) => !placements.some((one) => describePartition(one) === name))
  if (unknown) throw new UpsinkError('CONFIG', `The sink reads no partition ${unknown}.`)
  const [starts, ends] = [await cluster.offsets(placements, 'start'), await cluster.offsets(placements, 'stable')]
  const timed = point.rest instanceof Date ? await cluster.offsets(placements, point.rest) : []
  const partitions = placements.map(({ topic, partition }, i): PartitionStart => {
    const [name, start, end] = [describePartition({ topic, partition }), starts[i], ends[i]]
    const wanted = point.offsets.get(name) ?? point.rest
    const offset = typeof wanted === 'number' ? wanted : timed[i] < 0 ? end : Math.min(timed[i], end)
    if (offset > end) throw new UpsinkError('CONFIG', `${name} ends at offset ${end}, before ${offset}.`)
    // If the oldest message that is left is late enough, so may have been some that are gone.
    const isCut = wanted instanceof Date ? offset === start && start > 0 : offset < start
    if (isCut && !acceptCutSource) {
      const cause = `${name} has lost its messages before offset ${start}, so the table could lack rows`
      throw new UpsinkError('SOURCE', `${cause}. ${ACCEPT_CUT_ADVICE}`)
    }
    return { topic, partition, offset: Math.max(offset, start), start, end }
  })
  const positions = partitions.map((one) => [
    describePartition(one),
    positionAt(one.offset, -1, layouts.get(one.topic)?.id as string),
  ])
  return { partitions, positions: Object.fromEntries(positions) }
}
