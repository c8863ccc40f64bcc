// One state owns a sink's consumer group and reads every partition, so no rebalance can split a table.
//
// Each instance joins as a static member named after its state id. A restart therefore takes its predecessor's place at
// once, with no rebalance. Any other state causes one, which the dead do not survive, and then the strongest claim wins.
// In the consumer protocol's user data, version 1: a subscription holds the bytes 01 and the claim, and an assignment
// holds 01 and the owner's state id.

import type { Logger } from 'pino'
import type { Partition } from '../../../src/changelog/message.ts'
import { Metronome } from '../../../src/support/metronome.ts'
import type { Cluster } from '../client/cluster.ts'
import { CODE, isBrokerError } from '../client/errors.ts'
import { Outage } from '../client/retry.ts'
import { type Award, GroupSession, type Offer } from './group-session.ts'

const VERSION = 1
const PROTOCOL = 'upsink-sole-owner'
const SHORTEST_SESSION_MS = 10_000
/** A join may wait this long for the dead, and must end within a request's time. */
const LONGEST_SESSION_MS = 30_000
const SESSION_MS_A_SINK = 300
const HEARTBEAT_SHARE = 0.3
/** More than a session, so that a rebalance ends only once the dead are out. */
const REBALANCE_SHARE = 1.25

/** Each sink has a group of its own, so a process with many beats more slowly: about ten times a second in all. */
export function soleOwnerSessionMs(sinkCount: number): number {
  return Math.min(LONGEST_SESSION_MS, Math.max(SHORTEST_SESSION_MS, SESSION_MS_A_SINK * sinkCount))
}

const CLAIM = { newcomer: 0, formerOwner: 1, owner: 2 } as const

export interface GroupOffset extends Partition {
  readonly offset: number
  /** Of the state that stored it; empty if some other program did. */
  readonly stateId: string
}

/** Goes before the state id in the metadata of each offset. */
export const SOLE_OWNER_TAG = `upsink:${VERSION}:`

export interface MembershipOptions {
  readonly cluster: Cluster
  readonly group: string
  readonly stateId: string
  readonly topics: readonly string[]
  readonly sessionMs?: number
  readonly log: Logger
}

export class Membership {
  readonly #options: MembershipOptions
  readonly #session: GroupSession
  readonly #outage: Outage
  readonly #sessionMs: number
  #claim: number = CLAIM.newcomer
  #rebalancing: Promise<void> | undefined

  constructor(options: MembershipOptions) {
    this.#options = options
    this.#sessionMs = options.sessionMs ?? SHORTEST_SESSION_MS
    this.#session = new GroupSession(options.cluster, options.group, options.stateId)
    this.#outage = new Outage(`reach the consumer group ${options.group}`, options.log)
  }

  /** Resolves once this state owns the group, and rejects with CONFLICT if a living one does. */
  async join(wasOwner: boolean, signal: AbortSignal): Promise<void> {
    if (wasOwner) this.#claim = CLAIM.formerOwner
    await this.#outlast(() => this.#rebalance(), signal)
  }

  /** Keeps the membership alive. It ends only by rejecting. */
  async keep(signal: AbortSignal): Promise<never> {
    const session = this.#session
    const heartbeats = Metronome.every(HEARTBEAT_SHARE * this.#sessionMs)
    for (;;) {
      await heartbeats.next(signal)
      await this.#outlast(() => (session.generation === undefined ? this.#rebalance() : session.heartbeat()), signal)
    }
  }

  hasMembers(signal: AbortSignal): Promise<boolean> {
    return this.#outage.outlast(() => this.#session.hasMembers(), signal)
  }

  async offsets(signal: AbortSignal): Promise<GroupOffset[]> {
    return (await this.#outage.outlast(() => this.#session.offsets(), signal)).map(({ metadata, ...offset }) => ({
      ...offset,
      stateId: metadata.startsWith(SOLE_OWNER_TAG) ? metadata.slice(SOLE_OWNER_TAG.length) : '',
    }))
  }

  /** One attempt, which waits for a rebalance that is under way. */
  async commit(offsets: readonly (Partition & { readonly offset: number })[]): Promise<void> {
    await this.#rebalancing
    const metadata = SOLE_OWNER_TAG + this.#options.stateId
    await this.#session.commit(offsets.map((offset) => ({ ...offset, metadata })))
  }

  /** One attempt. */
  leave(): Promise<void> {
    return this.#session.leave()
  }

  #rebalance(): Promise<void> {
    this.#rebalancing = this.#joinAndSync()
    return this.#rebalancing
  }

  async #joinAndSync(): Promise<void> {
    const { stateId, topics } = this.#options
    const sessionMs = this.#sessionMs
    const terms = { protocol: PROTOCOL, sessionMs, rebalanceMs: REBALANCE_SHARE * sessionMs, topics }
    const assign = (offers: readonly Offer[]): Promise<Award[]> => this.#assign(offers)
    const award = await this.#session.rebalance({ ...terms, assign }, Buffer.of(VERSION, this.#claim))
    const owner = award?.toString('utf8', 1)
    if (owner !== stateId) {
      this.#session.generation = undefined
      throw this.#session.conflict(`another running instance, whose state is ${owner ?? 'unknown'}`)
    }
    this.#claim = CLAIM.owner
  }

  async #assign(offers: readonly Offer[]): Promise<Award[]> {
    const owner = offers.reduce((best, offer) => (offer.userData[1] > best.userData[1] ? offer : best))
    const all = await this.#options.cluster.partitions(this.#options.topics)
    const userData = Buffer.concat([Buffer.of(VERSION), Buffer.from(owner.instanceId)])
    return offers.map((offer) => ({ userData, partitions: offer === owner ? all : [] }))
  }

  #outlast(attempt: () => Promise<void>, signal: AbortSignal): Promise<void> {
    return this.#outage.outlast(() => attempt().catch((error: unknown) => this.#learnFrom(error)), signal)
  }

  #learnFrom(error: unknown): never {
    if (isBrokerError(error, CODE.REBALANCE_IN_PROGRESS, CODE.ILLEGAL_GENERATION)) this.#session.generation = undefined
    if (isBrokerError(error, CODE.UNKNOWN_MEMBER_ID)) {
      this.#session.forget()
      this.#claim = Math.min(this.#claim, CLAIM.formerOwner)
    }
    throw error
  }
}
