// A partition's stored position, version 1, under the name "TOPIC:PARTITION":
//
//   { "v": 1, "offset": the next one to read, "epoch": the leader epoch of the last batch read or -1, "topicId": ID }
//
// All the partitions that a topic has when it is first seen get their positions in one commit. So a partition that has
// none while others of its topic do was added later, and is read from offset 0.

import type { Partition } from '../../../src/changelog/message.ts'
import type { Positions } from '../../../src/pipeline/source.ts'
import { UpsinkError } from '../../../src/support/errors.ts'
import { describePartition } from '../client/metadata.ts'

const VERSION = 1

export interface Position {
  readonly v: typeof VERSION
  readonly offset: number
  readonly epoch: number
  readonly topicId: string
}

export function positionAt(offset: number, epoch: number, topicId: string): Position {
  return { v: VERSION, offset, epoch, topicId }
}

export function positionOf(positions: Positions, partition: Partition): Position | undefined {
  return positions[describePartition(partition)] as Position | undefined
}

/** Those of these topics' partitions. */
export function listPositions(positions: Positions, topics: readonly string[]): (Partition & Position)[] {
  return Object.entries(positions).flatMap(([name, stored]) => {
    const [, topic, partition] = /^(.+):(\d+)$/.exec(name) ?? []
    if (!topics.includes(topic)) return []
    if ((stored as Position | null)?.v === VERSION)
      return { topic, partition: Number(partition), ...(stored as Position) }
    const cause = `The stored position of ${name} was not written by this version's Kafka source`
    throw new UpsinkError('SOURCE', `${cause}. Use the version that wrote it, or another state folder.`)
  })
}
