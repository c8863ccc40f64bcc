import { readdirSync } from 'node:fs'
import fc from 'fast-check'
import { expect, it } from 'vitest'
import { type NetChange, NO_TTL, writeNetChange } from '../../src/changelog/net-changes.ts'
import { ChangeMerger } from '../../src/outbox/change-merger.ts'
import { mergeByKey } from '../../src/outbox/merge-by-key.ts'
import { pageOf, Scratch } from '../../src/outbox/spool.ts'
import { ByteWriter } from '../../src/support/bytes.ts'
import { scratchDir } from '../support/scratch.ts'
import { range } from './fake-host.ts'

type Plain = { key: string; previous?: string; row?: string; ttlMs: number }

const row = fc.option(fc.string({ minLength: 1, maxLength: 400, size: 'max' }), { nil: undefined })
const change = fc.record({
  key: fc.nat(150).map(String),
  previous: row,
  row,
  ttlMs: fc.integer({ min: NO_TTL, max: 5 }),
})

function pageFrom(changes: Plain[]) {
  const out = new ByteWriter()
  const bytes = (text?: string) => (text === undefined ? undefined : Buffer.from(text))
  for (const { key, previous, row, ttlMs } of changes)
    writeNetChange(out, Buffer.from(key), bytes(previous), bytes(row), ttlMs)
  return pageOf(out.copy())
}

const plain = ({ key, previous, row, ttlMs }: NetChange): Plain => ({
  key: String(key),
  previous: previous?.toString(),
  row: row?.toString(),
  ttlMs,
})

function mergedPlainly(changes: Plain[]): Plain[] {
  const merged = new Map<string, Plain>()
  for (const change of changes) {
    const first = merged.get(change.key) ?? change
    const ttlMs = first.ttlMs === NO_TTL || change.ttlMs === NO_TTL ? NO_TTL : Math.max(first.ttlMs, change.ttlMs)
    merged.set(change.key, { ...change, previous: first.previous, ttlMs })
  }
  return [...merged.values()]
}

const contentsOf = (merger: ChangeMerger) => range(merger.size).map((index) => plain(merger.at(index)))

it.each([false, true])(
  'merges as a Map would, also when it is used again (ignoresPreviousRows: %s)',
  (ignoresPreviousRows) => {
    const merger = new ChangeMerger({ ignoresPreviousRows })
    const property = fc.property(
      fc.array(fc.array(change, { maxLength: 80, size: 'max' }), { maxLength: 5 }),
      (pages) => {
        merger.clear()
        for (const page of pages) merger.add(pageFrom(page))
        const expected = mergedPlainly(pages.flat())
        if (ignoresPreviousRows) for (const one of expected) one.previous &&= '{}'
        expect(contentsOf(merger)).toEqual(expected)
      },
    )
    fc.assert(property, { seed: 1, numRuns: 25 })
  },
)

it('takes rows that are larger than a block', () => {
  const changes = [10, 3_000_000, 10, 1_048_540, 10, 3_500_000].map((length, at) => ({
    key: `${at % 4}`,
    row: `${at}`.repeat(length),
    ttlMs: NO_TTL,
  }))
  const merger = new ChangeMerger()
  merger.add(pageFrom(changes))
  expect(contentsOf(merger)).toEqual(mergedPlainly(changes))
})

it('takes no more memory for a key that keeps changing', () => {
  const merger = new ChangeMerger()
  merger.add(pageFrom(range(5000).map((v) => ({ key: 'hot', row: `row ${v}`, ttlMs: NO_TTL }))))
  expect(merger.bytes).toBeLessThan(200)
})

it('merges more than fits in memory, and leaves no file behind', async () => {
  const dir = scratchDir()
  const scratch = new Scratch(dir, 16_000, new AbortController().signal)
  const changes = range(6000).map((v) => ({
    key: `${(v * 7919) % 2500}`,
    previous: `before ${v}`,
    row: v % 5 ? `row ${v}` : undefined,
    ttlMs: v,
  }))
  const merger = new ChangeMerger()
  const merged: Plain[] = []
  async function* pages() {
    for (let at = 0; at < changes.length; at += 250) yield pageFrom(changes.slice(at, at + 250))
  }
  for await (const step of mergeByKey(pages(), scratch, merger)) {
    expect(merger.bytes).toBeLessThan(16_000)
    merged.push(...step.map(plain))
  }
  const byKey = (a: Plain, b: Plain) => Number(a.key) - Number(b.key)
  expect(merged.sort(byKey)).toEqual(mergedPlainly(changes).sort(byKey))
  expect(readdirSync(dir)).toEqual([])
})
