import type { Partition } from '../../../src/changelog/message.ts'
import { CODE, errorOfCode } from './errors.ts'
import type { Address } from './framed-socket.ts'
import type { Link } from './link.ts'
import { NO_TOPIC_ID, type WireReader } from './wire.ts'

const API_KEY = 3
const WITH_TOPIC_IDS = 10
const WITH_LEADER_EPOCHS = 7

/** A partition, and where it is led. */
export interface Placement extends Partition {
  readonly topicId: string
  /** Undefined during an election. One object stands for each broker in an answer. */
  readonly leader: Address | undefined
  readonly leaderEpoch: number
}

export interface TopicLayout {
  readonly name: string
  readonly id: string
  /** By number. */
  readonly partitions: readonly Placement[]
}

export interface Metadata {
  readonly brokers: readonly Address[]
  readonly controller: Address | undefined
  /** Those that exist. */
  readonly topics: ReadonlyMap<string, TopicLayout>
}

/** kafkajs's own Metadata request is too old to give topic ids or leader epochs. This one never creates a topic. */
export function requestMetadata(link: Link, names: readonly string[]): Promise<Metadata> {
  const hasIds = link.speaks(API_KEY, WITH_TOPIC_IDS)
  return link.request({
    apiName: 'Metadata',
    apiKey: API_KEY,
    apiVersion: hasIds ? WITH_TOPIC_IDS : WITH_LEADER_EPOCHS,
    isFlexible: hasIds,
    write(out) {
      out.structures(names, (name) => (hasIds ? out.uuid(NO_TOPIC_ID) : out).string(name))
      out.int8(0) // allow_auto_topic_creation
      if (hasIds) out.int8(0).int8(0) // include the cluster's and the topics' authorized operations
    },
    read(from) {
      const clientSideThrottleTime = from.int32()
      const brokers = new Map(from.structures(() => readBroker(from)))
      from.string() // cluster_id
      const controller = brokers.get(from.int32())
      const found = from.structures(() => readTopic(from, hasIds, brokers)).filter((topic) => topic !== undefined)
      const topics = new Map(found.map((topic) => [topic.name, topic]))
      return { clientSideThrottleTime, brokers: [...brokers.values()], controller, topics }
    },
  })
}

function readBroker(from: WireReader): [number, Address] {
  const broker: [number, Address] = [from.int32(), { host: from.string(), port: from.int32() }]
  from.string() // rack
  return broker
}

function readTopic(from: WireReader, hasIds: boolean, brokers: Map<number, Address>): TopicLayout | undefined {
  const errorCode = from.int16()
  const name = from.string()
  const id = hasIds ? from.uuid() : NO_TOPIC_ID
  from.skip(1) // is_internal
  const partitions = from.structures((): Placement => {
    from.skip(2) // An error here only says why there is no leader.
    const [partition, leaderId, leaderEpoch] = [from.int32(), from.int32(), from.int32()]
    for (let list = 0; list < 3; list++) from.skipInt32s() // all, in-sync and offline replicas
    return { topic: name, topicId: id, partition, leader: brokers.get(leaderId), leaderEpoch }
  })
  if (hasIds) from.skip(4) // authorized operations
  if (errorCode === CODE.UNKNOWN_TOPIC_OR_PARTITION) return undefined
  if (errorCode !== 0) throw errorOfCode(errorCode, `Metadata for the topic ${name}`)
  return { name, id, partitions: partitions.sort((a, b) => a.partition - b.partition) }
}

export function describePartition({ topic, partition }: Partition): string {
  return `${topic}:${partition}`
}

export function leaderOf(placement: Placement): Address {
  if (placement.leader) return placement.leader
  throw errorOfCode(CODE.LEADER_NOT_AVAILABLE, `Metadata for ${describePartition(placement)}`)
}

/** Brokers that have no topic ids cannot tell. */
export function isOtherTopic(id: string, knownId: string): boolean {
  return id !== knownId && id !== NO_TOPIC_ID && knownId !== NO_TOPIC_ID
}
