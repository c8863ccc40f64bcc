import { randomUUID } from 'node:crypto'
import { setMaxListeners } from 'node:events'
import { AsyncSubject, BehaviorSubject, firstValueFrom, Subject } from 'rxjs'
import { kafkaChangelog } from '../../connectors/kafka/sharing/changelog.ts'
import { Member } from '../../connectors/kafka/sharing/member.ts'
import type { LocalShard } from '../service/local-shard.ts'
import type { Shards } from '../service/shards.ts'
import type { RunningStatus, SinkRunner } from '../service/sink-runner.ts'
import { stateError } from '../state/state-errors.ts'
import { viewOf } from '../support/bytes.ts'
import { UpsinkError } from '../support/errors.ts'
import { type BackupPolicy, backupPolicy } from './backups.ts'
import type { ClusterContext } from './context.ts'
import { type Assignment, assign, type Claim } from './group/assignor.ts'
import { type Placement, placementOf } from './routing/placement.ts'
import { Seat } from './seat.ts'
import { statusOf } from './status.ts'
import { WholeSink } from './whole-sink.ts'

/** This instance as the others know it. */
export interface Self {
  readonly id: string
  readonly url: string | undefined
}

/** A sink whose shards the members of its consumer group share. */
export class ClusterShards implements Shards {
  readonly isShared = true
  readonly count: number
  readonly moved$ = new Subject<void>()
  readonly lost$ = new Subject<number>()
  readonly error$ = new BehaviorSubject<UpsinkError | undefined>(undefined)
  readonly #context: ClusterContext
  readonly #self: Self
  readonly #policy: BackupPolicy
  readonly #placement: Placement
  readonly #seats: Seat[]
  readonly #whole: WholeSink
  readonly #closing = new AbortController()
  readonly #leaving = new AbortController()
  readonly #caughtUp$ = new AsyncSubject<void>()
  /** The holds that a quorum has on the runners' sources. */
  readonly #holds = new WeakMap<SinkRunner, (() => void) | undefined>()
  #assignment: Assignment | undefined
  #claim: Claim | undefined
  #skip: readonly string[] = []
  #hasCaughtUp = false
  /** What has ended the membership, and with it all the shards here. */
  #failure: UpsinkError | undefined
  #readRefusal: UpsinkError | undefined

  constructor(given: Pick<ClusterContext, 'sink' | 'shared' | 'topics' | 'spread'>, self: Self) {
    const { sink, shared, spread } = given
    this.count = spread.shardCount
    this.#self = self
    // The columns count only for a source that is partitioned by the key, which the config must then name.
    this.#placement = placementOf(spread, sink.config.sinks[sink.name].key ?? [])
    this.#policy = backupPolicy(sink.config, sink.name)
    const demand = { shardCount: this.count, standbyCount: this.#policy.standbyCount, seed: sink.name }
    const member = new Member(shared, given.topics, self.id, {
      claim: () => this.#makeClaim(),
      assign: (claims) => assign(claims, demand),
      onAssignment: (assignment) => this.#follow(assignment),
      onExpelled: () => this.#giveUpAll('standby'),
    })
    member.lease.regained$.subscribe(() => this.moved$.next())
    const firstCaughtUp = (): Promise<void> => firstValueFrom(this.#caughtUp$)
    this.#context = { ...given, member, incarnation: randomUUID(), firstCaughtUp }
    this.#seats = Array.from({ length: this.count }, (_, index) => this.#seat(index))
    setMaxListeners(0, this.#closing.signal)
    const whereabouts = {
      moved$: this.moved$,
      runner: (shard: number) => this.#seats[shard].runner,
      otherOwner: (shard: number) => this.#otherOwner(shard)?.incarnation,
      failure: (shard: number) => this.#failure ?? this.#seats[shard].error,
    }
    this.#whole = new WholeSink(this.#context, whereabouts, this.#closing.signal)
  }

  #seat(index: number): Seat {
    const { sink, shared, topics } = this.#context
    const { name, folder, budget, clock } = sink
    const log = sink.log.child({ shard: index })
    // What a power cut takes from the journal comes back from the changelog.
    const options = {
      sink: name,
      dir: folder.replicaDir(name, index),
      budget,
      clock,
      isReplica: true,
      syncsCommits: false,
    }
    const own = { ...shared, log }
    const context = {
      ...this.#context,
      shared: own,
      index,
      options,
      log,
      changelog: kafkaChangelog(own, topics, index),
    }
    return new Seat(context, {
      onChange: () => this.#review(),
      onOwned: (runner, wasRestoredCold) => {
        for (const position of this.#skip) runner.pipeline.skip(position)
        this.#applyQuorum(runner)
        if (wasRestoredCold) this.lost$.next(index)
      },
    })
  }

  shardOf(key: Buffer): number {
    return this.#placement(key, viewOf(key), 0, key.length)
  }

  readable(shard: number): LocalShard | undefined {
    const seat = this.#seats[shard]
    const refusal =
      this.#failure ?? this.#readRefusal ?? (seat.role === 'owner' && !seat.runner ? seat.error : undefined)
    if (refusal) throw refusal
    if (!this.#context.member.lease.isHeld) return undefined
    return seat.runner?.local ?? (this.#policy.readsStandbys ? seat.standby : undefined)
  }

  get runners(): SinkRunner[] {
    return this.#seats.flatMap(({ runner }) => runner ?? [])
  }

  ownerUrl(shard: number): string | undefined {
    return this.#otherOwner(shard)?.url
  }

  whyOutOfReach(shard: number): UpsinkError | undefined {
    const owner = this.#otherOwner(shard)
    if (!owner) return undefined
    const place = `Shard ${shard} of ${this.#context.sink.name} is on another instance`
    if (owner.url === undefined)
      return new UpsinkError('CONFIG', `${place}, which has no server. Give each instance one.`)
    if (owner.url !== this.#self.url) return undefined
    // That may also be this one's predecessor, whose session is still running.
    const advice = 'If it is on another machine, set server.host or cluster.url to an address that the others reach.'
    return new UpsinkError('UNAVAILABLE', `${place}, which has this one's address, ${owner.url}. ${advice}`)
  }

  #otherOwner(shard: number): Assignment['members'][number] | undefined {
    const owner = this.#assignment?.members[this.#assignment.shards[shard].owner ?? -1]
    return owner?.id === this.#self.id ? undefined : owner
  }

  get isReady(): boolean {
    return this.#hasCaughtUp && !this.error$.value && !this.#readRefusal && this.#context.member.lease.isHeld
  }

  status(): RunningStatus {
    const { config, name } = this.#context.sink
    const { key = null, match = null, strategy } = config.sinks[name]
    const base = { status: this.#hasCaughtUp ? 'running' : 'catching-up', key, match, strategy: strategy.type } as const
    return statusOf(base, this.#self.id, this.#assignment, this.#seats)
  }

  start({ isOffline, skip }: Parameters<Shards['start']>[0]): void {
    const { sink, member } = this.#context
    if (isOffline) {
      this.#fail(new UpsinkError('CONFIG', `The sink ${sink.name} is shared by a cluster: ask a running instance.`))
      return
    }
    this.#skip = skip
    member.run(this.#leaving.signal).catch((error: unknown) => this.#fail(error))
    void this.#catchUpFirst()
  }

  /** A shard that has stopped may go on after a skip or a move. */
  async #catchUpFirst(): Promise<void> {
    const { signal } = this.#closing
    while (!this.#hasCaughtUp && !signal.aborted) {
      await this.#whole.caughtUp({ outlastsBadMessages: true }).then(
        () => this.#noteCaughtUp(),
        () => firstValueFrom(this.moved$, { defaultValue: undefined }),
      )
    }
  }

  #noteCaughtUp(): void {
    if (this.#hasCaughtUp) return
    this.#hasCaughtUp = true
    this.#caughtUp$.next()
    this.#caughtUp$.complete()
    this.#context.sink.log.info('caught up')
  }

  async caughtUp(): Promise<void> {
    await this.#whole.caughtUp({})
    this.#noteCaughtUp()
  }

  async drain(): Promise<void> {
    await this.#whole.caughtUp({ isEnding: true })
    this.#noteCaughtUp()
    await this.#whole.delivered()
  }

  async close(): Promise<void> {
    const stopped = new UpsinkError('STOPPED', `The sink ${this.#context.sink.name} no longer runs.`)
    this.#closing.abort(stopped)
    this.#failure ??= stopped
    // The membership lasts until the shards have made their last commits, for which they need its lease.
    await Promise.all(this.#seats.map((seat) => seat.close()))
    this.#leaving.abort(stopped)
    this.#caughtUp$.error(stopped)
    this.moved$.complete()
    await this.#context.member.leave()
  }

  #makeClaim(): Claim {
    const having = (has: (seat: Seat) => boolean): number[] => this.#seats.flatMap((seat, i) => (has(seat) ? i : []))
    this.#claim = {
      ...this.#self,
      incarnation: this.#context.incarnation,
      owned: having((seat) => seat.isHolding),
      leaving: having((seat) => seat.isHolding && seat.role !== 'owner'),
      warm: having((seat) => seat.isWarm),
      stored: having((seat) => seat.isStored),
    }
    return this.#claim
  }

  #follow(assignment: Assignment): void {
    if (this.#failure) return
    const { members, shards } = assignment
    const { member, incarnation, sink } = this.#context
    const self = members.findIndex(({ id }) => id === this.#self.id)
    if (members.length !== this.#assignment?.members.length)
      sink.log.info({ members: members.length }, 'the cluster has changed')
    this.#assignment = assignment
    this.#readRefusal = this.#policy.refusal('READ', members.length)
    for (const [i, { owner, standbys }] of shards.entries()) {
      const role = owner === self ? 'owner' : standbys.includes(self) ? 'standby' : 'none'
      this.#seats[i].assign(role, { isTaken: owner !== null })
    }
    for (const runner of this.runners) this.#applyQuorum(runner)
    // A restart is first given what its predecessor had.
    if (members[self]?.incarnation !== incarnation) member.rejoin()
    this.#review()
  }

  #applyQuorum(runner: SinkRunner): void {
    const refusal = this.#policy.refusal('WRITE', this.#assignment?.members.length ?? 0)
    const release = this.#holds.get(runner)
    this.#holds.set(runner, refusal && runner.pipeline.intake.hold(refusal.message))
    release?.()
  }

  /** `role` is what is left to an owner. */
  #giveUpAll(role: 'standby' | 'none'): void {
    if (this.#assignment && !this.#failure)
      this.#context.sink.log.warn('was out of touch for too long, and has lost its shards')
    this.#assignment = undefined
    for (const seat of this.#seats) seat.assign(seat.role === 'none' ? 'none' : role, { isTaken: true })
    this.#review()
  }

  #fail(cause: unknown): void {
    if (this.#failure) return
    const { name, folder, log } = this.#context.sink
    const failure = stateError(cause, name, folder.path)
    log.error({ code: failure.code }, failure.message)
    this.#withdraw(failure)
  }

  /** Leaves the shards to the other instances. */
  #withdraw(failure: UpsinkError): void {
    this.#failure = failure
    this.#giveUpAll('none')
    this.#leaving.abort(failure)
    void this.#context.member.leave()
  }

  #review(): void {
    if (this.#closing.signal.aborted) return
    const error = this.#failure ?? this.#seats.find((seat) => seat.error)?.error
    // Any other fault would stop the shard on the next instance too.
    if (error?.code === 'DISK' && !this.#failure) {
      this.#withdraw(error)
      return
    }
    if (error !== this.error$.value) this.error$.next(error)
    if (this.#hasNewsForGroup()) this.#context.member.rejoin()
    this.moved$.next()
  }

  /** A move waits for its heir to be warm, and then for its owner to let go. */
  #hasNewsForGroup(): boolean {
    const [assignment, claim] = [this.#assignment, this.#claim]
    if (!assignment || !claim) return false
    const { members, shards } = assignment
    const revoked = claim.owned.filter((shard) => shards[shard].owner === null)
    if (revoked.length > 0) return revoked.every((shard) => !this.#seats[shard].isHolding)
    return shards.some(
      ({ heir = -1 }, i) => members[heir]?.id === claim.id && this.#seats[i].isWarm && !claim.warm.includes(i),
    )
  }
}
