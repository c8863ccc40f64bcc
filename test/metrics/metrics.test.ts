import { readFileSync } from 'node:fs'
import { expect, test, vi } from 'vitest'
import { serving, TOKEN } from '../server/serving.ts'
import { change } from '../support/memory-source.ts'

/** The samples by name and labels, once the text has passed for Prometheus's. */
async function samplesIn(answer: Promise<Response>) {
  const response = await answer
  expect(response.headers.get('content-type')).toContain('text/plain; version=0.0.4')
  const [samples, declared] = [{} as Record<string, number>, new Set<string>()]
  for (const line of (await response.text()).split('\n').filter((line) => line && !line.startsWith('# HELP '))) {
    const [, family] = /^# TYPE (\w+) (counter|gauge|histogram)$/.exec(line) ?? []
    if (family) {
      expect(declared).not.toContain(family)
      declared.add(family)
      continue
    }
    const [, name, labels = '', value] = /^(\w+)(\{.*\})? (\d[\d.e+-]*)$/.exec(line) ?? []
    expect(declared.has(name) || declared.has(name?.replace(/_(bucket|sum|count)$/, '')), line).toBe(true)
    samples[
      name +
        labels
          .replace(/,?sink="orders"/, '')
          .replace('{,', '{')
          .replace('{}', '')
    ] = Number(value)
  }
  return samples
}

const rowsOfKey = (id: number, count: number) => Array.from({ length: count }, (_, v) => change('+U', { id, v }))

test('the metrics tell what a sink has done, and need the token', async () => {
  const sent = [...rowsOfKey(1, 60), ...rowsOfKey(2, 3), ...rowsOfKey(3, 1), change('-D', { id: 4 }), { value: 'oops' }]
  const destinations = { out: { type: 'function', write: () => undefined } }
  const { read, url, service, topic } = await serving(sent, {
    server: { token: TOKEN },
    sink: { 'on-error': 'dead-letter', destinations },
  })
  await service.sink('orders').delivered()
  expect((await fetch(`${url}/metrics`)).status).toBe(401)
  const samples = await vi.waitFor(async () => {
    const samples = await samplesIn(read('/metrics'))
    expect(samples.upsink_history_longest_rows).toBe(60)
    return samples
  }, 30_000)
  expect(samples).toMatchObject({
    upsink_ready: 1,
    'upsink_sink_state{state="running"}': 1,
    upsink_messages_total: 66,
    upsink_lag_messages: 0,
    upsink_rows: 3,
    upsink_history_rows: 64,
    'upsink_history_size_keys{at_most="1"}': 1,
    'upsink_history_size_keys{at_most="50"}': 2,
    'upsink_history_size_keys{at_most="+Inf"}': 3,
    upsink_strategy_switches_total: 1,
    upsink_unmatched_retractions_total: 1,
    upsink_dead_letters_total: 1,
    'upsink_destination_changes_total{destination="out"}': 3,
    'upsink_backlog_commits{destination="out"}': 0,
    'upsink_commit_latency_seconds_bucket{le="+Inf"}': samples.upsink_commit_latency_seconds_count,
  })
  for (const name of ['hits_total', 'misses_total', 'bytes'])
    expect(samples[`upsink_cache_${name}{cache="state"}`]).toBeGreaterThan(0)
  expect(samples.upsink_commit_latency_seconds_count).toBeGreaterThan(0)

  await service.sink('orders').pause('out')
  topic.send(...rowsOfKey(5, 1))
  await service.caughtUp()
  const later = await samplesIn(read('/metrics'))
  expect(later['upsink_destination_state{destination="out",state="paused"}']).toBe(1)
  expect(later['upsink_backlog_commits{destination="out"}']).toBeGreaterThan(0)
})

test('the caches of maps and segments are there, and the manual lists every metric', async () => {
  const destinations = { out: { type: 'function', write: () => undefined } }
  const { read, service } = await serving(rowsOfKey(1, 2), {
    sink: { segments: {}, map: {}, destinations },
    maps: { notes: {} },
  })
  await service.sink('orders').map.get(1)
  const names = Object.keys(await samplesIn(read('/metrics')))
  for (const labels of [
    'cache="segment-tree"',
    'cache="block-tree"',
    'cache="map",map="orders"',
    'cache="map",map="notes"',
  ])
    for (const name of ['hits_total', 'misses_total', 'evictions_total', 'bytes'])
      expect(names).toContain(`upsink_cache_${name}{${labels}}`)
  const manual = readFileSync('docs/operating.md', 'utf8')
  const own = names.flatMap((name) => /^upsink_(\w+?)(_bucket|_sum|_count)?(\{|$)/.exec(name)?.[1] ?? [])
  expect(own.filter((name) => !manual.includes(`\`${name}\``))).toEqual([])
})

test('a sink that has stopped shows in the metrics, in /ready and in the log', async () => {
  const { read, logs } = await serving([{ value: 'oops' }])
  expect(await samplesIn(read('/metrics'))).toMatchObject({
    upsink_ready: 0,
    upsink_lag_messages: 1,
    'upsink_sink_state{state="stopped"}': 1,
  })
  expect(await (await read('/ready')).json()).toEqual({ ready: false, sinks: { orders: 'stopped' } })
  expect(logs).toContainEqual(expect.objectContaining({ level: 50, sink: 'orders', code: 'BAD_DATA' }))
})
