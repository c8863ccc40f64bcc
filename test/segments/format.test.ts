import { cpSync, readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { Segment } from '../../src/segments/file/segment.ts'
import { SegmentWriter } from '../../src/segments/file/segment-writer.ts'
import { compareKeys, Place } from '../../src/segments/version.ts'
import { put, range, remove } from '../outbox/fake-host.ts'
import { scratchDir } from '../support/scratch.ts'
import { cachesOf, Host, keyOf, rowsOf } from './harness.ts'

const GOLDEN = join(import.meta.dirname, 'version-1')

function commitGolden(host: Host) {
  host.commit(...range(150).map((id) => put(id, 'first')), put('größe', null))
  host.commit(put(7, 'second'), remove(8))
}

test('the writer still makes the golden files, byte for byte', async () => {
  const host = new Host()
  const segments = await host.segments()
  commitGolden(host)
  await segments.close()
  const contents = (dir: string) => readdirSync(dir).map((name) => [name, readFileSync(join(dir, name), 'hex')])
  expect(contents(host.dir)).toEqual(contents(GOLDEN))
})

test('the golden files are read with their history', async () => {
  const host = Object.assign(new Host(), { epoch: 1 })
  commitGolden(host)
  host.release(2)
  cpSync(GOLDEN, host.dir, { recursive: true })
  const segments = await host.segments()
  expect((await rowsOf(segments)).sort()).toEqual(host.contents())
  expect(await rowsOf(segments, { from: keyOf(7), to: keyOf(8) }, host.nowMs - 1)).toEqual([
    '{"id":7,"v":"first"}',
    '{"id":8,"v":"first"}',
  ])
})

/** Few distinct bytes, so that keys share prefixes, end inside heads, and differ only in trailing zeros. */
const key = fc.array(fc.constantFrom(0, 1, 0x80, 0xff), { maxLength: 11 }).map((bytes) => Buffer.from(bytes))

test('keys compare as their bytes do', () => {
  const order = (a: Buffer, b: Buffer) =>
    Math.sign(compareKeys(new Place().set(a, 0).view, 0, new Place().set(b, 0).view, 0))
  fc.assert(
    fc.property(key, key, (a, b) => order(a, b) === Buffer.compare(a, b)),
    { seed: 1, numRuns: 2000 },
  )
})

test('a file finds what a search of the list finds', async () => {
  const dir = scratchDir({ inMemory: true })
  const version = fc.record({ key, timeMs: fc.nat(4), rowBytes: fc.constantFrom(0, 3, 900, 2500) })
  const versions = fc.uniqueArray(version, {
    selector: ({ key, timeMs }) => `${key.toString('hex')} ${timeMs}`,
    minLength: 1,
    maxLength: 500,
    size: 'max',
  })
  let id = 0
  const agrees = async (given: { key: Buffer; timeMs: number; rowBytes: number }[], others: Buffer[]) => {
    const sorted = given
      .map((item, i) => ({ ...item, row: Buffer.alloc(item.rowBytes, i) }))
      .sort((a, b) => Buffer.compare(a.key, b.key) || b.timeMs - a.timeMs)
    const path = join(dir, String(id++))
    const facts = await SegmentWriter.write(path, { horizonMs: -1, isOldest: true }, async (writer) => {
      for (const { key, timeMs, row } of sorted) {
        const bytes = new Place().set(key, timeMs)
        bytes.buffer(row)
        writer.add(bytes.view, 0, bytes.length)
      }
    })
    const segment = new Segment(id, path, facts!, {
      sink: 'orders',
      log: new Host().log,
      caches: cachesOf({ 'block-tree': 9000 }),
    })
    for (const [i, key] of [...others, ...given.map(({ key }) => key)].entries()) {
      const expected = sorted.find((item) => item.timeMs <= i % 5 && item.key.equals(key))
      expect(segment.find(new Place().set(key, i % 5))?.toString('hex')).toBe(expected?.row.toString('hex'))
    }
    await segment.delete()
  }
  await fc.assert(fc.asyncProperty(versions, fc.array(key, { minLength: 30 }), agrees), { seed: 1, numRuns: 20 })
})
