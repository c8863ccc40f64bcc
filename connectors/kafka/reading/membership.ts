// One state owns a sink's consumer group and reads every partition, so no rebalance can split a table.
//
// Each instance joins as a static member named after its state id. A restart therefore takes its predecessor's place at
// once, with no rebalance. Any other state causes one, which the dead do not survive, and then the strongest claim wins.
// In the consumer protocol's user data, version 1: a subscription holds the bytes 01 and the claim, and an assignment
// holds 01 and the owner's state id.

import { setTimeout as sleep } from 'node:timers/promises'
import type { Logger } from 'pino'
import type { Partition } from '../../../src/changelog/message.ts'
import { UpsinkError } from '../../../src/support/errors.ts'
import type { ByTopic, Calls } from '../client/calls.ts'
import type { Cluster } from '../client/cluster.ts'
import { CODE, isBrokerError } from '../client/errors.ts'
import type { Address } from '../client/framed-socket.ts'
import { kafkajs } from '../client/kafkajs.ts'
import { Outage } from '../client/retry.ts'

const VERSION = 1
const PROTOCOL = 'upsink-sole-owner'
const SESSION_MS = 10_000
/** Longer than a session, so that a rebalance ends only once the dead are out. */
const REBALANCE_MS = 15_000
const HEARTBEAT_MS = 3000
const JOINING = 'join'

const CLAIM = { newcomer: 0, formerOwner: 1, owner: 2 } as const

export interface GroupOffset extends Partition {
  readonly offset: number
  /** Of the state that stored it; empty if some other program did. */
  readonly stateId: string
}

/** Goes before the state id in the metadata of each offset. */
const OFFSET_TAG = `upsink:${VERSION}:`

export interface MembershipOptions {
  readonly cluster: Cluster
  readonly group: string
  readonly stateId: string
  readonly topics: readonly string[]
  readonly log: Logger
}

export class Membership {
  readonly #options: MembershipOptions
  readonly #outage: Outage
  #coordinator: Address | undefined
  #claim: number = CLAIM.newcomer
  #memberId = ''
  /** Defined while it is known to be the owner. */
  #generation: number | undefined
  #rebalancing: Promise<void> | undefined
  #mayBeMember = false

  constructor(options: MembershipOptions) {
    this.#options = options
    this.#outage = new Outage(`reach the consumer group ${options.group}`, options.log)
  }

  /** Resolves once this state owns the group, and rejects with CONFLICT if a living one does. */
  async join(wasOwner: boolean, signal: AbortSignal): Promise<void> {
    if (wasOwner) this.#claim = CLAIM.formerOwner
    await this.#outage.outlast(() => this.#rebalance(), signal)
  }

  /** Keeps the membership alive. It ends only by rejecting. */
  async keep(signal: AbortSignal): Promise<never> {
    for (;;) {
      await sleep(HEARTBEAT_MS, undefined, { signal })
      await this.#outage.outlast(async () => {
        const groupGenerationId = this.#generation
        if (groupGenerationId === undefined) await this.#rebalance()
        else await this.#call('Heartbeat', { ...this.#member(), groupGenerationId })
      }, signal)
    }
  }

  async hasMembers(signal: AbortSignal): Promise<boolean> {
    const describe = () => this.#call('DescribeGroups', { groupIds: [this.#options.group] })
    return (await this.#outage.outlast(describe, signal)).groups[0].members.length > 0
  }

  async offsets(signal: AbortSignal): Promise<GroupOffset[]> {
    const fetchAll = () => this.#call('OffsetFetch', { groupId: this.#options.group, topics: [] })
    return (await this.#outage.outlast(fetchAll, signal)).responses.flatMap(({ topic, partitions }) =>
      partitions.map(({ partition, offset, metadata }) => ({
        topic,
        partition,
        offset: Number(offset),
        stateId: metadata?.startsWith(OFFSET_TAG) ? metadata.slice(OFFSET_TAG.length) : '',
      })),
    )
  }

  /** One attempt, which waits for a rebalance that is under way. */
  async commit(offsets: ByTopic<{ partition: number; offset: number }>): Promise<void> {
    await this.#rebalancing
    const groupGenerationId = this.#generation
    if (groupGenerationId === undefined) throw new Error('it is not a member of the group')
    const metadata = OFFSET_TAG + this.#options.stateId
    const topics = offsets.map(({ topic, partitions }) => ({
      topic,
      partitions: partitions.map((partition) => ({ ...partition, metadata })),
    }))
    await this.#call('OffsetCommit', { ...this.#member(), groupGenerationId, topics })
  }

  /** One attempt. */
  async leave(): Promise<void> {
    if (!this.#mayBeMember) return
    this.#mayBeMember = false
    await this.#call('LeaveGroup', this.#member())
  }

  #rebalance(): Promise<void> {
    this.#rebalancing = this.#joinAndSync()
    return this.#rebalancing
  }

  async #joinAndSync(): Promise<void> {
    const { cluster, stateId, topics } = this.#options
    const userData = Buffer.of(VERSION, this.#claim)
    const metadata = kafkajs().MemberMetadata.encode({ version: 0, topics, userData })
    const timeouts = { sessionTimeout: SESSION_MS, rebalanceTimeout: REBALANCE_MS }
    const offer = { protocolType: 'consumer', groupProtocols: [{ name: PROTOCOL, metadata }] }
    await this.#locate()
    this.#mayBeMember = true
    const joined = await this.#call('JoinGroup', { ...this.#member(), ...timeouts, ...offer }, JOINING)
    this.#memberId = joined.memberId
    const { generationId } = joined
    // Only the group's leader is told of the members.
    const groupAssignment = joined.members.length > 0 ? await this.#assign(joined.members) : []
    const synced = await this.#call('SyncGroup', { ...this.#member(), generationId, groupAssignment }, JOINING)
    if (this.#coordinator) cluster.hangUp(this.#coordinator, JOINING)
    const owner = kafkajs().MemberAssignment.decode(synced.memberAssignment)?.userData.toString('utf8', 1)
    if (owner !== stateId) throw this.#conflict(`another running instance, whose state is ${owner ?? 'unknown'}`)
    this.#claim = CLAIM.owner
    this.#generation = generationId
  }

  async #assign(members: Calls['JoinGroup'][1]['members']): Promise<Calls['SyncGroup'][0]['groupAssignment']> {
    const { MemberAssignment, MemberMetadata } = kafkajs()
    const offers = members.map((member) => ({ ...member, ...MemberMetadata.decode(member.memberMetadata) }))
    const owner = offers.reduce((best, offer) => (offer.userData[1] > best.userData[1] ? offer : best))
    // The partitions are listed only for tools to show.
    const layouts = (await this.#options.cluster.metadata(this.#options.topics)).topics.values()
    const all = Array.from(layouts, ({ name, partitions }) => [name, partitions.map(({ partition }) => partition)])
    const userData = Buffer.concat([Buffer.of(VERSION), Buffer.from(owner.groupInstanceId ?? '')])
    return offers.map(({ memberId }) => {
      const assignment = Object.fromEntries(memberId === owner.memberId ? all : [])
      return { memberId, memberAssignment: MemberAssignment.encode({ version: 0, assignment, userData }) }
    })
  }

  async #call<Name extends keyof Calls>(name: Name, fields: Calls[Name][0], purpose?: string): Promise<Calls[Name][1]> {
    const { cluster, group } = this.#options
    try {
      return await (await cluster.link(await this.#locate(), purpose)).call(name, fields, `the group ${group}`)
    } catch (error) {
      // The heartbeats settle the membership. An offset commit may have been overtaken by a rebalance.
      if (name !== 'OffsetCommit') this.#learnFrom(error)
      this.#coordinator = undefined
      throw error
    }
  }

  async #locate(): Promise<Address> {
    this.#coordinator ??= await this.#options.cluster.coordinator('group', this.#options.group)
    return this.#coordinator
  }

  #learnFrom(error: unknown): void {
    if (isBrokerError(error, CODE.REBALANCE_IN_PROGRESS, CODE.ILLEGAL_GENERATION)) this.#generation = undefined
    if (isBrokerError(error, CODE.UNKNOWN_MEMBER_ID)) this.#forget()
    if (isBrokerError(error, CODE.FENCED_INSTANCE_ID, CODE.INCONSISTENT_GROUP_PROTOCOL)) {
      this.#mayBeMember = false
      const isCopy = error.code === CODE.FENCED_INSTANCE_ID
      throw this.#conflict(isCopy ? 'a newer instance that runs on a copy of this state' : 'other consumers')
    }
  }

  #forget(): void {
    this.#memberId = ''
    this.#generation = undefined
    this.#claim = Math.min(this.#claim, CLAIM.formerOwner)
  }

  #member(): Calls['LeaveGroup'][0] {
    return { groupId: this.#options.group, memberId: this.#memberId, groupInstanceId: this.#options.stateId }
  }

  #conflict(rival: string): UpsinkError {
    const advice = 'Stop one of them, or give this one another kafka.group.'
    return new UpsinkError('CONFLICT', `The consumer group ${this.#options.group} is in use by ${rival}. ${advice}`)
  }
}
