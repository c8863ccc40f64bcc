// The requests that kafkajs encodes for us, in its own field names. Each has one version, which Kafka 2.4 to 4 all speak.

import { errorOfCode } from './errors.ts'
import type { Address } from './framed-socket.ts'
import { type Exchange, kafkajs } from './kafkajs.ts'

export type ByTopic<Part> = { topic: string; partitions: Part[] }[]

interface Member {
  groupId: string
  memberId: string
  groupInstanceId: string
}

interface Transaction {
  transactionalId: string
  producerId: string
  producerEpoch: number
}

/** Each request's fields, and then its answer's. kafkajs spells 64-bit numbers as strings. */
export interface Calls {
  ApiVersions: [object, { apiVersions: { apiKey: number; minVersion: number; maxVersion: number }[] }]
  GroupCoordinator: [{ groupId: string; coordinatorType: number }, { coordinator: Address }]
  ListOffsets: [
    { isolationLevel: number; topics: ByTopic<{ partition: number; timestamp: number }> },
    { responses: ByTopic<{ partition: number; offset: string }> },
  ]
  CreateTopics: [
    {
      timeout: number
      topics: {
        topic: string
        numPartitions: number | undefined
        replicationFactor: number | undefined
        configEntries: { name: string; value: string }[]
      }[]
    },
    unknown,
  ]
  DeleteTopics: [{ topics: readonly string[]; timeout: number }, unknown]
  DeleteRecords: [{ topics: ByTopic<{ partition: number; offset: number }>; timeout: number }, unknown]
  DeleteGroups: [string[], unknown]
  DescribeConfigs: [
    { resources: { type: number; name: string; configNames: string[] }[] },
    { resources: { configEntries: { configName: string; configValue: string }[] }[] },
  ]
  DescribeGroups: [{ groupIds: string[] }, { groups: { members: { clientHost: string }[] }[] }]
  JoinGroup: [
    Member & {
      sessionTimeout: number
      rebalanceTimeout: number
      protocolType: string
      groupProtocols: { name: string; metadata: Buffer }[]
    },
    {
      generationId: number
      memberId: string
      members: { memberId: string; groupInstanceId: string | null; memberMetadata: Buffer }[]
    },
  ]
  SyncGroup: [
    Member & { generationId: number; groupAssignment: { memberId: string; memberAssignment: Buffer }[] },
    { memberAssignment: Buffer },
  ]
  LeaveGroup: [Member, unknown]
  OffsetFetch: [
    { groupId: string; topics: [] },
    { responses: ByTopic<{ partition: number; offset: string; metadata: string | null }> },
  ]
  OffsetCommit: [
    Member & { groupGenerationId: number; topics: ByTopic<{ partition: number; offset: number; metadata: string }> },
    unknown,
  ]
  InitProducerId: [{ transactionalId: string; transactionTimeout: number }, Omit<Transaction, 'transactionalId'>]
  AddPartitionsToTxn: [Transaction & { topics: ByTopic<number> }, unknown]
  EndTxn: [Transaction & { transactionResult: boolean }, unknown]
}

const VERSIONS: Record<keyof Calls, number> = {
  ApiVersions: 2,
  GroupCoordinator: 2,
  ListOffsets: 3,
  CreateTopics: 3,
  DeleteTopics: 1,
  DeleteRecords: 1,
  DeleteGroups: 1,
  DescribeConfigs: 2,
  DescribeGroups: 2,
  JoinGroup: 5,
  SyncGroup: 3,
  LeaveGroup: 3,
  OffsetFetch: 4,
  OffsetCommit: 5,
  InitProducerId: 1,
  AddPartitionsToTxn: 1,
  EndTxn: 1,
}

/** Added to the partitions of a transaction that failed only because another one did. */
const OPERATION_NOT_ATTEMPTED = 55

/** Its answer rejects with an error code found anywhere in it: kafkajs would drop the code or the broker's words. */
export function exchangeFor<Name extends keyof Calls>(name: Name, fields: Calls[Name][0], about: string): Exchange {
  const { request, response } = kafkajs().requests[name].protocol({ version: VERSIONS[name] })(fields)
  const parse = (answer: unknown): unknown => {
    const failures = failuresIn(answer)
    const failure = failures.find(({ errorCode }) => errorCode !== OPERATION_NOT_ATTEMPTED) ?? failures[0]
    if (failure) throw errorOfCode(failure.errorCode, `${name} for ${about}`, failure.errorMessage)
    return answer
  }
  return { request, response: { decode: response.decode, parse } }
}

interface Failure {
  readonly errorCode: number
  readonly errorMessage?: string | null
}

function failuresIn(answer: unknown): Failure[] {
  if (typeof answer !== 'object' || answer === null || Buffer.isBuffer(answer)) return []
  return (answer as Failure).errorCode ? [answer as Failure] : Object.values(answer).flatMap(failuresIn)
}

export function groupBy<Item, Key>(items: Iterable<Item>, keyOf: (item: Item) => Key): Map<Key, Item[]> {
  const groups = new Map<Key, Item[]>()
  for (const item of items) {
    const group = groups.get(keyOf(item))
    if (group) group.push(item)
    else groups.set(keyOf(item), [item])
  }
  return groups
}

export function byTopic<Item extends { readonly topic: string }, Part>(
  items: Iterable<Item>,
  partOf: (item: Item) => Part,
): ByTopic<Part> {
  return Array.from(
    groupBy(items, (item) => item.topic),
    ([topic, group]) => ({ topic, partitions: group.map(partOf) }),
  )
}
