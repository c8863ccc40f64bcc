import { hashBytes, viewOf } from '../../support/bytes.ts'

/** What a member says of itself at a rebalance. */
export interface Claim {
  readonly id: string
  /** Tells this run of the instance from every other. */
  readonly incarnation: string
  readonly url?: string | undefined
  /** The shards that it may still be writing. */
  readonly owned: readonly number[]
  /** Those of them that it is letting go of. */
  readonly leaving?: readonly number[]
  /** Those that it follows closely. */
  readonly warm: readonly number[]
  /** Those that its disk has some copy of. */
  readonly stored: readonly number[]
}

/** Members are named by their place in `members`. */
export interface ShardPlan {
  /** Null while the last owner lets go. */
  readonly owner: number | null
  readonly standbys: readonly number[]
  /** The standby that gets the shard once it is warm. */
  readonly heir?: number | undefined
}

export interface Assignment {
  readonly members: readonly Pick<Claim, 'id' | 'incarnation' | 'url'>[]
  readonly shards: readonly ShardPlan[]
}

export interface Demand {
  readonly shardCount: number
  readonly standbyCount: number
  /** Settles ties, so that sinks with few shards do not all choose the same members. */
  readonly seed: string
}

/** The first of the candidates with the lowest costs, which are compared in their order. */
function cheapest<T>(candidates: readonly T[], costsOf: (candidate: T) => readonly number[]): T | undefined {
  let best: { candidate: T; costs: readonly number[] } | undefined
  for (const candidate of candidates) {
    const costs = costsOf(candidate)
    const differing = costs.findIndex((cost, i) => cost !== best?.costs[i])
    if (!best || costs[differing] < best.costs[differing]) best = { candidate, costs }
  }
  return best?.candidate
}

class Member {
  readonly index: number
  readonly claim: Claim
  /** The shards that it has, or is to get. */
  readonly shards = new Set<number>()
  standbys = 0
  readonly #warm: Set<number>
  readonly #stored: Set<number>

  constructor(claim: Claim, index: number) {
    this.index = index
    this.claim = claim
    this.#warm = new Set([...claim.warm, ...claim.owned])
    this.#stored = new Set(claim.stored)
  }

  /** How much it would have to restore. */
  distanceTo(shard: number): number {
    return this.#warm.has(shard) ? 0 : this.#stored.has(shard) ? 1 : 2
  }
}

/**
 * Gives each shard an owner and its standbys, and moves as little as it can. A shard that has no owner goes to whoever
 * has most of it. One that must move for the sake of balance takes three rebalances: its heir follows it until warm,
 * then its owner lets go, and only then does the heir get it. So no shard ever has two owners, or waits for a restore
 * that a living owner could have covered.
 */
export function assign(claims: readonly Claim[], { shardCount, standbyCount, seed }: Demand): Assignment {
  const rank = ({ id }: Claim): number => {
    const text = Buffer.from(`${seed} ${id}`)
    return hashBytes(viewOf(text), 0, text.length)
  }
  const members = claims.toSorted((a, b) => rank(a) - rank(b)).map((claim, index) => new Member(claim, index))
  const shards = Array.from({ length: shardCount }, (_, shard) => shard)
  const holders = shards.map((shard) => members.find(({ claim }) => claim.owned.includes(shard)))
  for (const shard of shards) holders[shard]?.shards.add(shard)
  const nearest = shards.map((shard) => {
    const owner = holders[shard] ?? cheapest(members, (member) => [member.distanceTo(shard), member.shards.size])
    owner?.shards.add(shard)
    return owner as Member
  })
  balance(members)
  const moves = shards.map((shard): Move => {
    const heir = members.find((member) => member.shards.has(shard)) as Member
    // With no owner at work, waiting for the heir gains nothing unless another is nearer.
    const isFree = !holders[shard] && heir.distanceTo(shard) <= nearest[shard].distanceTo(shard)
    return { owner: isFree ? heir : nearest[shard], heir }
  })
  const standbys = placeStandbys(members, moves, Math.min(standbyCount, members.length - 1))
  return {
    members: members.map(({ claim: { id, incarnation, url } }) => ({ id, incarnation, url })),
    shards: moves.map(({ owner, heir }, shard): ShardPlan => {
      const isLeaving = heir !== owner && heir.distanceTo(shard) === 0
      const followers = members.filter(
        (one) => (one === heir || standbys[shard].has(one)) && (isLeaving || one !== owner),
      )
      return {
        owner: isLeaving ? null : owner.index,
        standbys: followers.map(({ index }) => index),
        heir: heir === owner || isLeaving ? undefined : heir.index,
      }
    }),
  }
}

/** Who has a shard now, and who is to have it in the end. */
interface Move {
  readonly owner: Member
  readonly heir: Member
}

/** As they are to be once the moves are done. A member keeps the copies that it has, up to its share. */
function placeStandbys(members: readonly Member[], moves: readonly Move[], count: number): Set<Member>[] {
  const share = Math.ceil((moves.length * count) / members.length)
  const placed = moves.map(() => new Set<Member>())
  const fill = (isFit: (member: Member, shard: number) => boolean): void => {
    for (const [shard, { heir }] of moves.entries()) {
      while (placed[shard].size < count) {
        const fit = members.filter((member) => member !== heir && !placed[shard].has(member) && isFit(member, shard))
        const standby = cheapest(fit, (member) => [member.distanceTo(shard), member.standbys])
        if (!standby) break
        standby.standbys++
        placed[shard].add(standby)
      }
    }
  }
  fill((member, shard) => member.standbys < share && member.distanceTo(shard) === 0)
  fill((member) => member.standbys < share)
  fill(() => true)
  return placed
}

/** Moves shards from those who have most to those who have fewest, until none has two more than another. */
function balance(members: readonly Member[]): void {
  for (;;) {
    const loads = members.map(({ shards }) => shards.size)
    const [least, most] = [Math.min(...loads), Math.max(...loads)]
    if (most - least < 2) return
    const takers = members.filter(({ shards }) => shards.size === least)
    const moves = members
      .filter(({ shards }) => shards.size === most)
      .flatMap((giver) => [...giver.shards].map((shard) => ({ giver, shard })))
      .map((move) => ({ ...move, taker: cheapest(takers, (taker) => [taker.distanceTo(move.shard)]) as Member }))
    const { giver, shard, taker } = cheapest(moves, ({ giver, shard, taker }) => [
      taker.distanceTo(shard),
      Number(giver.claim.owned.includes(shard) && !giver.claim.leaving?.includes(shard)),
    ]) as (typeof moves)[number]
    giver.shards.delete(shard)
    taker.shards.add(shard)
  }
}
