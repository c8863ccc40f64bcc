import fc from 'fast-check'
import { expect, test } from 'vitest'
import { type Assignment, assign, type Claim } from '../../src/cluster/group/assignor.ts'
import { Lease } from '../../src/cluster/group/lease.ts'

type Member = { id: string; incarnation: string; owned: number[]; warm: number[]; stored: number[] }

const newcomer = (id: string): Member => ({ id, incarnation: id, owned: [], warm: [], stored: [] })

/** One rebalance, after which each member has done what it was told. */
function rebalance(members: Member[], shardCount: number, standbyCount: number): Assignment {
  const assignment = assign(members as Claim[], { shardCount, standbyCount, seed: 'orders' })
  for (const member of members) {
    const self = assignment.members.findIndex(({ id }) => id === member.id)
    const having = (has: (plan: Assignment['shards'][number]) => boolean) =>
      assignment.shards.flatMap((plan, i) => (has(plan) ? i : []))
    for (const shard of member.owned) expect([self, null]).toContain(assignment.shards[shard].owner)
    member.owned = having(({ owner }) => owner === self)
    member.warm = having(({ standbys }) => standbys.includes(self))
    member.stored = [...new Set([...member.stored, ...member.owned, ...member.warm])]
  }
  return assignment
}

function settle(members: Member[], shardCount: number, standbyCount: number): Assignment {
  for (let round = 0; round < 12; round++) {
    const assignment = rebalance(members, shardCount, standbyCount)
    if (assignment.shards.every(({ owner, heir }) => owner !== null && heir === undefined)) return assignment
  }
  throw new Error('the group does not come to rest')
}

test('as members come and go, no shard has two owners, and the group comes to rest in balance', () => {
  const changes = fc.array(fc.option(fc.nat(), { freq: 2, nil: 'join' as const }), { minLength: 5, maxLength: 20 })
  fc.assert(
    fc.property(fc.integer({ min: 1, max: 20 }), fc.nat(2), changes, (shardCount, standbyCount, changes) => {
      const members = [newcomer('first')]
      settle(members, shardCount, standbyCount)
      for (const [i, change] of changes.entries()) {
        const before = members.map(({ owned }) => owned)
        if (change === 'join') members.push(newcomer(`member-${i}`))
        else if (members.length > 1) members.splice(change % members.length, 1)
        const settled = settle(members, shardCount, standbyCount)
        const loads = members.map(({ owned }) => owned.length)
        expect(Math.max(...loads) - Math.min(...loads)).toBeLessThan(2)
        if (change === 'join')
          for (const [j, owned] of before.entries()) expect(owned).toEqual(expect.arrayContaining(members[j].owned))
        for (const { owner, standbys } of settled.shards)
          expect(new Set([owner, ...standbys]).size).toBe(Math.min(members.length, 1 + standbyCount))
        expect(rebalance(members, shardCount, standbyCount)).toEqual(settled)
      }
    }),
    { seed: 1, numRuns: 40 },
  )
})

test("a dead member's shards go at once to their standbys, which are spread evenly", () => {
  const members = [newcomer('a')]
  for (const id of ['b', 'c', 'd']) {
    settle(members, 12, 1)
    members.push(newcomer(id))
  }
  settle(members, 12, 1)
  for (const { warm } of members) expect(Math.abs(warm.length - 3)).toBeLessThan(2)
  const [dead] = members.splice(1, 1)
  const standbys = dead.owned.map((shard) => members.find(({ warm }) => warm.includes(shard)))
  rebalance(members, 12, 1)
  expect(dead.owned.map((shard) => members.find(({ owned }) => owned.includes(shard)))).toEqual(standbys)
})

test('sinks of one shard do not all choose the same member', () => {
  const claims = ['a', 'b', 'c'].map(newcomer)
  const owners = Array.from({ length: 20 }, (_, i) =>
    assign(claims, { shardCount: 1, standbyCount: 0, seed: `sink-${i}` }),
  )
  expect(new Set(owners.map(({ members, shards }) => members[shards[0].owner!].id)).size).toBe(3)
})

test('a lease ends before the session can, counted from when the heartbeat was sent', () => {
  const time = { steadyMs: 0, wallMs: 0 }
  const lease = new Lease(1000, 3000, () => ({ ...time }))
  const at = (ms: number) => ({ ...Object.assign(time, { steadyMs: ms, wallMs: ms }) })
  expect(lease.isHeld).toBe(false)
  lease.renew(at(0), { isRebalancing: false })
  expect(lease.isHeld).toBe(true)

  const beforeFreeze = at(100)
  at(1050)
  lease.renew(beforeFreeze, { isRebalancing: false })
  expect(lease.isHeld).toBe(false)

  lease.renew(at(2000), { isRebalancing: false })
  lease.renew(at(4000), { isRebalancing: true })
  expect(lease.isHeld).toBe(true)
  lease.renew(at(4900), { isRebalancing: true })
  expect(lease.isHeld).toBe(false)

  lease.renew(at(5000), { isRebalancing: false })
  time.wallMs += 1000
  expect(lease.isHeld).toBe(false)
})

test('a shard that is being let go is not swapped for one that has become warm meanwhile', () => {
  const giver = { ...newcomer('a'), owned: [0, 1, 2, 3], leaving: [1, 2] }
  const taker = { ...newcomer('b'), warm: [0, 1, 2, 3] }
  const { shards } = assign([giver, taker], { shardCount: 4, standbyCount: 1, seed: 'orders' })
  expect(shards.map(({ owner }) => owner === null)).toEqual([false, true, true, false])
})
