import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { parse, stringify } from 'yaml'
import { cli } from '../support/cli.ts'
import { scratchDir } from '../support/scratch.ts'

const hazelcast = { members: ['member-1:5702', 'member-2:5702'], 'cluster-name': 'on' }

function run(args: string[], config: object) {
  const cwd = scratchDir()
  writeFileSync(join(cwd, 'upsink.yaml'), stringify(config))
  writeFileSync(join(cwd, 'code.mjs'), 'export default () => 0')
  return cli(args, { cwd })
}

test('check says what each option needs on Hazelcast, and where it stands', async () => {
  const map = {
    engine: 'hazelcast',
    'in-memory-format': 'NATIVE',
    'hot-restart': { enabled: true },
    'eviction-percentage': 10,
    'map-eviction-policy-class-name': './code.mjs',
    'max-size': 100,
    'merge-policy': 'Newest',
    attributes: { made: { extractor: './code.mjs' } },
    indexes: { made: {} },
    'entry-listeners': [{ 'class-name': './code.mjs', local: true }],
  }
  const { code, stderr } = await run(['check'], { maps: { m: map } })
  const options = [...stderr.matchAll(/upsink\.yaml:\d+:\d+: maps\.m\.([\w-]+)/g)].map(([, option]) => option)
  expect([code, options]).toEqual([2, Object.keys(map).filter((option) => option !== 'attributes')])
})

test('check warns of a shared store with no fence', async () => {
  const map = { engine: 'hazelcast', 'map-store': { 'class-name': './code.mjs' } }
  const { code, stdout } = await run(['check'], { hazelcast, maps: { m: map } })
  expect([code, stdout]).toEqual([
    0,
    expect.stringMatching(/is valid. Maps: m.\n.*hazelcast-config.*\nWarning: .*no fence/),
  ])
})

test("hazelcast-config spells the options as today's members do", async () => {
  const map = {
    engine: 'hazelcast',
    'in-memory-format': 'NATIVE',
    'hot-restart': { enabled: true, fsync: true },
    'backup-count': 0,
    'async-backup-count': 2,
    'map-eviction-policy-class-name': 'com.example.Oldest',
    'max-size': { policy: 'USED_NATIVE_MEMORY_SIZE', 'max-size': 64 },
    'merge-policy': 'com.hazelcast.map.merge.HigherHitsMapMergePolicy',
    'map-store': { 'class-name': './code.mjs', properties: { password: 'secret' } },
    indexes: { 'lines[*].sku': {}, age: { ordered: true } },
    'quorum-ref': 'three',
  }
  const quorum = { three: { 'quorum-size': 3 }, unused: { 'quorum-size': 2 } }
  const config = { hazelcast: { ...hazelcast, edition: 'enterprise' }, quorum, maps: { m: map, embedded: {} } }
  const [whole, mapsOnly] = await Promise.all(
    [[], ['--maps-only']].map((flags) => run(['hazelcast-config', ...flags], config)),
  )
  const { 'cluster-name': name, network, ...rest } = parse(whole.stdout, { version: '1.1' }).hazelcast
  expect([name, network.port.port, network.join['tcp-ip']['member-list']]).toEqual(['on', 5702, hazelcast.members])
  expect([parse(mapsOnly.stdout).hazelcast, whole.stdout.includes('secret')]).toEqual([rest, false])
  expect(rest['split-brain-protection']).toEqual({
    three: { enabled: true, 'minimum-cluster-size': 3, 'protect-on': 'READ_WRITE' },
  })
  const safety = {
    'backup-count': 0,
    'async-backup-count': 2,
    'data-persistence': { enabled: true, fsync: true },
    'split-brain-protection-ref': 'three',
  }
  expect(rest.map).toEqual({
    m: expect.objectContaining({
      ...safety,
      eviction: {
        'comparator-class-name': 'com.example.Oldest',
        'max-size-policy': 'USED_NATIVE_MEMORY_SIZE',
        size: 64,
      },
      'merge-policy': { 'class-name': 'HigherHitsMergePolicy', 'batch-size': 100 },
      indexes: [
        { type: 'HASH', attributes: ['lines[any].sku'] },
        { type: 'SORTED', attributes: ['age'] },
      ],
    }),
    'upsink:notes:m': safety,
    'upsink:pending:m': { ...safety, 'backup-count': 2, 'async-backup-count': 0 },
  })
})

test('hazelcast-config refuses what no member would accept', async () => {
  const { code, stdout, stderr } = await run(['hazelcast-config'], {
    maps: { m: { 'in-memory-format': 'NATIVE', 'quorum-ref': 'none' } },
  })
  expect([code, stdout, stderr]).toEqual([2, '', expect.stringMatching(/Enterprise.*quorum-ref/s)])
})
