// Each instance is a static member of a sink's consumer group, named by an id in its state folder, so a restart takes
// its predecessor's place at once. In the consumer protocol's user data, version 1, a subscription holds a `Claim` as
// JSON, and every member's assignment holds the whole `Assignment`.

import { Subject } from 'rxjs'
import type { Assignment, Claim } from '../../../src/cluster/group/assignor.ts'
import { Lease, now } from '../../../src/cluster/group/lease.ts'
import { until } from '../../../src/outbox/waiting.ts'
import { Metronome } from '../../../src/support/metronome.ts'
import { Cluster } from '../client/cluster.ts'
import { CODE, isBrokerError, withCode } from '../client/errors.ts'
import { briefly, Outage } from '../client/retry.ts'
import { type Award, GroupSession, type Offer } from '../reading/group-session.ts'
import { readerOf } from './shard-sources.ts'
import { type ShardTopics, type SharedSink, shardTopicNames } from './shard-topics.ts'

const PROTOCOL = 'upsink-shards-1'
/** A heartbeat is how a member hears of a rebalance, so this is part of each failover. */
const LONGEST_HEARTBEAT_GAP_MS = 500

export interface MemberHost {
  claim(): Claim
  assign(claims: readonly Claim[]): Assignment
  onAssignment(assignment: Assignment): void
  /** The group has gone on without this member, so its shards may be others' by now. */
  onExpelled(): void
}

/** An instance's membership of one sink's group. */
export class Member {
  readonly lease: Lease
  readonly session: GroupSession
  readonly cluster: Cluster
  readonly #shared: SharedSink
  readonly #host: MemberHost
  readonly #protocol: string
  readonly #sessionMs: number
  readonly #rejoin$ = new Subject<void>()
  #mustRejoin = true
  #isJoining = false
  /** Rises as each join begins and ends, so that an answer from before is known as stale. */
  #round = 0
  #pause = new AbortController()

  constructor(shared: SharedSink, { changelog }: ShardTopics, id: string, host: MemberHost) {
    // An instance that slept through a rebuild has other shards in mind, and must not assign or be given any.
    this.#protocol = `${PROTOCOL}:${changelog.id}`
    this.#shared = shared
    this.#host = host
    this.#sessionMs = shared.settings['session-timeout']
    this.lease = new Lease(this.#sessionMs, this.#rebalanceMs)
    this.cluster = new Cluster(shared.access)
    this.session = new GroupSession(this.cluster, shared.group, id)
  }

  /** A rebalance can wait a whole session for a dead member, and the leases of the living must outlast that. */
  get #rebalanceMs(): number {
    return 3 * this.#sessionMs
  }

  /** Ends only by rejecting: with what no retry mends, or once the signal aborts. */
  async run(signal: AbortSignal): Promise<void> {
    const over = new AbortController()
    const either = AbortSignal.any([signal, over.signal])
    try {
      await Promise.all([this.#keepJoining(either), this.#keepBeating(either)])
    } catch (error) {
      throw withCode(error, 'SOURCE')
    } finally {
      over.abort()
      this.lease.end()
    }
  }

  /** Asks for a rebalance, in which the member makes its claim anew. */
  rejoin(): void {
    this.#mustRejoin = true
    this.#rejoin$.next()
  }

  async leave(): Promise<void> {
    await briefly(this.session.leave())
    this.cluster.close()
  }

  async #keepJoining(signal: AbortSignal): Promise<never> {
    const outage = new Outage(`join the consumer group ${this.#shared.group}`, this.#shared.log)
    for (;;) {
      await until(this.#rejoin$, () => this.#mustRejoin, signal)
      this.#isJoining = true
      this.#round++
      const assignment = await outage.outlast(() => this.#join(), signal)
      signal.throwIfAborted()
      this.#isJoining = false
      this.#round++
      if (assignment) this.#host.onAssignment(assignment)
      else this.#mustRejoin = true
      this.#pause.abort()
    }
  }

  async #join(): Promise<Assignment | undefined> {
    this.#mustRejoin = false
    // Brokers expire a group's offsets in topics that no member names, and with them a quiet shard's report.
    const topics = [...this.#shared.topics, shardTopicNames(this.#shared.group).repartition]
    const terms = { protocol: this.#protocol, sessionMs: this.#sessionMs, rebalanceMs: this.#rebalanceMs, topics }
    // The coordinator starts no rebalance for a member that says what it said before.
    const claim = Buffer.from(JSON.stringify({ ...this.#host.claim(), round: this.#round }))
    try {
      const award = await this.session.rebalance({ ...terms, assign: (offers) => this.#assign(offers) }, claim)
      return award && JSON.parse(award.toString())
    } catch (error) {
      if (isBrokerError(error, CODE.UNKNOWN_MEMBER_ID)) this.#expel()
      throw error
    }
  }

  async #assign(offers: readonly Offer[]): Promise<Award[]> {
    const assignment = this.#host.assign(offers.map(({ userData }) => JSON.parse(userData.toString())))
    const { members, shards } = assignment
    const userData = Buffer.from(JSON.stringify(assignment))
    const all = await this.cluster.partitions(this.#shared.topics)
    const ownerOf = (partition: number): string | undefined =>
      members[shards[readerOf(this.#shared, partition, shards.length)].owner ?? -1]?.id
    return offers.map(({ instanceId }) => ({
      userData,
      partitions: all.filter(({ partition }) => ownerOf(partition) === instanceId),
    }))
  }

  async #keepBeating(signal: AbortSignal): Promise<never> {
    const outage = new Outage(`reach the consumer group ${this.#shared.group}`, this.#shared.log)
    const heartbeats = Metronome.every(Math.min(LONGEST_HEARTBEAT_GAP_MS, this.#sessionMs / 6))
    signal.addEventListener('abort', () => this.#pause.abort())
    for (;;) {
      this.#pause = new AbortController()
      await outage.outlast(() => this.#beat(), signal)
      signal.throwIfAborted()
      await heartbeats.next(this.#pause.signal).catch(() => undefined)
    }
  }

  async #beat(): Promise<void> {
    if (this.session.generation === undefined) return
    const [sentAt, round] = [now(), this.#round]
    const code = await this.session.heartbeat().then(
      () => 0,
      (error: unknown) => (isBrokerError(error, ...NEWS) ? error.code : Promise.reject(error)),
    )
    if (round !== this.#round || this.session.generation === undefined) return
    if (code === 0 || code === CODE.REBALANCE_IN_PROGRESS) this.lease.renew(sentAt, { isRebalancing: code !== 0 })
    if (code === 0 || this.#isJoining) return
    // A static member stays in the group through rebalances that it misses, under the claim that it last made.
    if (code !== CODE.REBALANCE_IN_PROGRESS) this.#expel({ keepsId: code === CODE.ILLEGAL_GENERATION })
    this.rejoin()
  }

  #expel({ keepsId = false } = {}): void {
    if (!keepsId) this.session.forget()
    this.lease.end()
    this.#host.onExpelled()
  }
}

const NEWS = [CODE.REBALANCE_IN_PROGRESS, CODE.ILLEGAL_GENERATION, CODE.UNKNOWN_MEMBER_ID]
