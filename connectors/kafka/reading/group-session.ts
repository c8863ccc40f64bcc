import type { Partition } from '../../../src/changelog/message.ts'
import { UpsinkError } from '../../../src/support/errors.ts'
import { byTopic, type Calls } from '../client/calls.ts'
import type { Cluster } from '../client/cluster.ts'
import { CODE, isBrokerError } from '../client/errors.ts'
import type { Address } from '../client/framed-socket.ts'
import { sendHeartbeat } from '../client/heartbeat.ts'
import { kafkajs } from '../client/kafkajs.ts'
import type { Link } from '../client/link.ts'

const JOINING = 'join'

export interface StoredOffset extends Partition {
  readonly offset: number
  readonly metadata: string
}

/** What a member brings to a rebalance. */
export interface Offer {
  readonly instanceId: string
  readonly userData: Buffer
}

/** What the leader gives a member. The partitions are listed only for tools to show. */
export interface Award {
  readonly userData: Buffer
  readonly partitions: readonly Partition[]
}

export interface Terms {
  /** Members that speak different ones cannot share a group. */
  readonly protocol: string
  readonly sessionMs: number
  readonly rebalanceMs: number
  readonly topics: readonly string[]
  /** Runs in the group's leader, and gives an award for each offer, in their order. */
  assign(offers: readonly Offer[]): Promise<Award[]>
}

/** The requests of one static member of a consumer group. Each method makes one attempt. */
export class GroupSession {
  /** Defined from the end of a rebalance until the coordinator says that the member is out. */
  generation: number | undefined
  readonly #cluster: Cluster
  readonly #group: string
  readonly #instanceId: string
  #coordinator: Address | undefined
  #memberId = ''
  #mayBeMember = false

  constructor(cluster: Cluster, group: string, instanceId: string) {
    this.#cluster = cluster
    this.#group = group
    this.#instanceId = instanceId
  }

  /** Takes part in a rebalance, and gives the user data of its award. */
  async rebalance(terms: Terms, userData: Buffer): Promise<Buffer | undefined> {
    const { MemberAssignment, MemberMetadata } = kafkajs()
    const metadata = MemberMetadata.encode({ version: 0, topics: terms.topics, userData })
    const timeouts = { sessionTimeout: terms.sessionMs, rebalanceTimeout: terms.rebalanceMs }
    const offer = { protocolType: 'consumer', groupProtocols: [{ name: terms.protocol, metadata }] }
    await this.#locate()
    this.#mayBeMember = true
    const joined = await this.#call('JoinGroup', { ...this.#member(), ...timeouts, ...offer }, JOINING)
    this.#memberId = joined.memberId
    const { generationId, members } = joined
    // Only the group's leader is told of the members.
    const groupAssignment = members.length > 0 ? await assign(terms, members) : []
    const synced = await this.#call('SyncGroup', { ...this.#member(), generationId, groupAssignment }, JOINING)
    if (this.#coordinator) this.#cluster.hangUp(this.#coordinator, JOINING)
    this.generation = generationId
    return MemberAssignment.decode(synced.memberAssignment)?.userData
  }

  heartbeat(): Promise<void> {
    const [member, generation] = [this.#member(), this.generation ?? -1]
    return this.#ask('Heartbeat', (link) => sendHeartbeat(link, member, generation))
  }

  /** For when the coordinator no longer knows the member. */
  forget(): void {
    this.#memberId = ''
    this.generation = undefined
  }

  async hasMembers(): Promise<boolean> {
    return (await this.#call('DescribeGroups', { groupIds: [this.#group] })).groups[0].members.length > 0
  }

  async offsets(): Promise<StoredOffset[]> {
    const { responses } = await this.#call('OffsetFetch', { groupId: this.#group, topics: [] })
    return responses.flatMap(({ topic, partitions }) =>
      partitions.map(({ partition, offset, metadata }) => {
        return { topic, partition, offset: Number(offset), metadata: metadata ?? '' }
      }),
    )
  }

  async commit(offsets: readonly StoredOffset[]): Promise<void> {
    const groupGenerationId = this.generation
    if (groupGenerationId === undefined) throw new Error('it is not a member of the group')
    const topics = byTopic(offsets, ({ partition, offset, metadata }) => ({ partition, offset, metadata }))
    await this.#call('OffsetCommit', { ...this.#member(), groupGenerationId, topics })
  }

  async leave(): Promise<void> {
    if (!this.#mayBeMember) return
    this.#mayBeMember = false
    await this.#call('LeaveGroup', this.#member())
  }

  /** Deletes the group with its offsets. The coordinator refuses while it has members. */
  async deleteGroup(): Promise<void> {
    await this.#call('DeleteGroups', [this.#group]).catch((error: unknown) => {
      if (!isBrokerError(error, CODE.GROUP_ID_NOT_FOUND)) throw error
    })
  }

  conflict(rival: string): UpsinkError {
    const advice = 'Stop one of them, or give this one another kafka.group.'
    return new UpsinkError('CONFLICT', `The consumer group ${this.#group} is in use by ${rival}. ${advice}`)
  }

  #call<Name extends keyof Calls>(name: Name, fields: Calls[Name][0], purpose?: string): Promise<Calls[Name][1]> {
    return this.#ask(name, (link) => link.call(name, fields, `the group ${this.#group}`), purpose)
  }

  async #ask<Answer>(name: string, send: (link: Link) => Promise<Answer>, purpose?: string): Promise<Answer> {
    try {
      return await send(await this.#cluster.link(await this.#locate(), purpose))
    } catch (error) {
      if (!isBrokerError(error, CODE.REBALANCE_IN_PROGRESS)) this.#coordinator = undefined
      // The heartbeats settle the membership. An offset commit may have been overtaken by a rebalance.
      if (name === 'OffsetCommit' || !isBrokerError(error, CODE.FENCED_INSTANCE_ID, CODE.INCONSISTENT_GROUP_PROTOCOL))
        throw error
      this.#mayBeMember = false
      const isCopy = error.code === CODE.FENCED_INSTANCE_ID
      const others = 'other consumers, or an instance with another cluster.enabled or from the other side of a rebuild'
      throw this.conflict(isCopy ? 'a newer instance that runs on a copy of this state' : others)
    }
  }

  async #locate(): Promise<Address> {
    this.#coordinator ??= await this.#cluster.coordinator('group', this.#group)
    return this.#coordinator
  }

  #member(): Calls['LeaveGroup'][0] {
    return { groupId: this.#group, memberId: this.#memberId, groupInstanceId: this.#instanceId }
  }
}

async function assign(
  terms: Terms,
  members: Calls['JoinGroup'][1]['members'],
): Promise<Calls['SyncGroup'][0]['groupAssignment']> {
  const { MemberAssignment, MemberMetadata } = kafkajs()
  const offers = members.map(({ groupInstanceId, memberMetadata }) => ({
    instanceId: groupInstanceId ?? '',
    userData: MemberMetadata.decode(memberMetadata).userData,
  }))
  return (await terms.assign(offers)).map(({ userData, partitions }, i) => {
    const listed = byTopic(partitions, ({ partition }) => partition)
    const assignment = Object.fromEntries(listed.map(({ topic, partitions }) => [topic, partitions]))
    return {
      memberId: members[i].memberId,
      memberAssignment: MemberAssignment.encode({ version: 0, assignment, userData }),
    }
  })
}
