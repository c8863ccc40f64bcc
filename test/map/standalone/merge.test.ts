import { describe, expect, test } from 'vitest'
import type { MergePolicy } from '../../../src/map/config/merge-policy.ts'
import { type Audience, type Held, merge } from '../../../src/map/standalone/wan/merge.ts'
import { including, MOST_SITES, nextVersion, type Version } from '../../../src/map/standalone/wan/version.ts'
import { seeded } from '../../support/scratch.ts'

const RUNS = Number(process.env.UPSINK_TEST_RUNS ?? 200)

/** By site, those that it sends to. */
const NETWORKS = {
  pair: [[1], [0]],
  ring: [[1], [2], [0]],
  'ring of four': [[1], [2], [3], [0]],
  line: [[1], [0, 2], [1]],
  mesh: [
    [1, 2],
    [0, 2],
    [0, 1],
  ],
}

type Event = { version: Version; value: string | undefined }

/** One key at several sites, with clocks that disagree and often tie, and outboxes that merge what piles up. */
function simulate(seed: number, network: number[][], policy: MergePolicy, republishes: boolean) {
  const random = seeded(seed)
  const sites: (Event | undefined)[] = network.map(() => undefined)
  const links = network.flatMap((targets, from) => targets.map((to) => ({ from, to, queue: [] as Event[] })))
  const put = (site: number, event: Event, audience: Audience) => {
    sites[site] = event
    if (audience === 'none' || (audience === 'republishing' && !republishes)) return
    for (const { from, queue } of links) if (from === site) queue.splice(random(2) ? queue.length : -1, 1, event)
  }
  const deliver = ({ to, queue }: (typeof links)[number]) => {
    const [event, own] = [queue.shift(), sites[to]]
    if (!event) return
    const held: Held | undefined = own && { version: own.version, state: own.value ? 'live' : 'removed', hits: 0 }
    const verdict = merge(policy, held, { version: event.version, isRemoval: !event.value })
    if (verdict)
      put(to, { version: verdict.version, value: (verdict.takesIncoming ? event : own)?.value }, verdict.audience)
  }
  for (let count = 1, steps = 3 + random(40); count <= steps; count++) {
    const site = random(sites.length)
    const write = { site: `s${site}`, count, hits: 0, nowMs: (count >> 3) + random(3), isNew: !sites[site]?.value }
    if (count > 1 && random(3) > 0) deliver(links[random(links.length)])
    else
      put(
        site,
        { version: nextVersion(sites[site]?.version, write), value: random(3) ? `v${count}` : undefined },
        'all',
      )
  }
  for (let steps = 0; links.some(({ queue }) => queue.length > 0); steps++) {
    if (steps > 5000) throw new Error(`seed ${seed} loops`)
    deliver(links[random(links.length)])
  }
  return sites.map((event) => event?.value)
}

describe.each(Object.entries(NETWORKS))('a %s of sites', (name, network) => {
  const modes = name === 'pair' || name === 'mesh' ? [true, false] : [true]

  test.each(['PassThrough', 'LatestUpdate'] as const)('converges under %s', (policy) => {
    for (let seed = 0; seed < RUNS; seed++) {
      for (const republishes of modes) {
        const values = simulate(seed, network, policy, republishes)
        if (new Set(values).size > 1) expect.fail(`seed ${seed}, republishing ${republishes}: ${values}`)
      }
    }
  })

  test.each(['PutIfAbsent', 'HigherHits'] as const)('comes to rest under %s', (policy) => {
    for (let seed = 0; seed < RUNS / 5; seed++) expect(() => simulate(seed, network, policy, true)).not.toThrow()
  })
})

const written = (site: string, nowMs: number, over?: Version, { hits = 0, isNew = false } = {}) =>
  nextVersion(over, { site, count: nowMs, nowMs, hits, isNew })
const takes = (policy: MergePolicy, held: Partial<Held> & Pick<Held, 'version'>, version: Version, isRemoval = false) =>
  merge(policy, { state: 'live', hits: 0, ...held }, { version, isRemoval })?.takesIncoming ?? false

test('each policy judges a conflict, and ties go to the incoming entry', () => {
  const held = { version: written('here', 10), hits: 5 }
  const incoming = [written('there', 9, undefined, { hits: 4 }), written('there', 10, undefined, { hits: 5 })]
  const verdicts = (policy: MergePolicy) => incoming.map((version) => takes(policy, held, version))
  expect(verdicts('PassThrough')).toEqual([true, true])
  expect(verdicts('PutIfAbsent')).toEqual([false, false])
  expect(verdicts('HigherHits')).toEqual([false, true])
  expect(verdicts('LatestUpdate')).toEqual([false, true])
})

test.each(['PassThrough', 'PutIfAbsent', 'HigherHits', 'LatestUpdate'] as const)(
  'under %s a removal arrives, outlasts earlier writes and their copies, and yields to a later one',
  (policy) => {
    const first = written('there', 5)
    const removal = written('here', 10, first)
    expect(takes(policy, { version: first, hits: 9 }, removal, true)).toBe(true)
    const held = { version: removal, state: 'removed' } as const
    expect([first, written('third', 9), written('third', 11)].map((version) => takes(policy, held, version))).toEqual([
      false,
      false,
      true,
    ])
  },
)

test('under PutIfAbsent a key that was removed and added again arrives, although the removal was merged away', () => {
  const first = written('there', 1)
  expect(takes('PutIfAbsent', { version: first }, written('there', 2, first))).toBe(false)
  expect(
    takes('PutIfAbsent', { version: first }, written('there', 3, written('there', 2, first), { isNew: true })),
  ).toBe(true)
})

test('a version remembers a bounded number of sites, and always its own', () => {
  let version = written('first', 1)
  for (let site = 0; site < 3 * MOST_SITES; site++) version = written(`s${site}`, 2 + site, version)
  expect(Object.keys(version.seen)).toHaveLength(MOST_SITES)
  expect(including(written('first', 1), version).seen.first).toBe(1)
})
