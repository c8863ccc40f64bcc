import { mkdirSync, readFileSync, rmSync, truncateSync, writeFileSync } from 'node:fs'
import { basename, join } from 'node:path'
import { setFlagsFromString } from 'node:v8'
import { runInNewContext } from 'node:vm'
import { describe, expect, test } from 'vitest'
import { type Edit, eventually, put, range, remove } from '../outbox/fake-host.ts'
import { copyAsIfKilled, scratchDir } from '../support/scratch.ts'
import { cachesOf, compacted, DAY_MS, diffOf, Host, keyOf, pinsOf, rowsOf } from './harness.ts'

const valueAt = async (segments: any, id: unknown, asOfMs?: number) =>
  JSON.parse((await segments.get(keyOf(id), asOfMs)) ?? '{}').v

function crash(host: Host) {
  const dir = join(scratchDir({ inMemory: true }), 'segments')
  copyAsIfKilled(host.dir, dir)
  host.dir = dir
}

describe('reading', () => {
  test('composite keys sort by column and by value, between bounds that may be prefixes', async () => {
    const host = new Host()
    host.shape = { ...host.shape!, key: ['shop', 'n'] }
    const segments = await host.segments()
    const rows = [
      ['a', -1.5],
      ['a', 2],
      ['a', 10],
      ['a\0', 1],
      ['ab', 1],
    ].map(([shop, n]) => JSON.stringify({ shop, n }))
    host.commit(...rows.toReversed().map((row) => ({ put: row })))
    for (const _ of ['from memory', 'from a file']) {
      expect(await rowsOf(segments)).toEqual(rows)
      expect(await rowsOf(segments, { from: keyOf('a'), to: keyOf('a') })).toEqual(rows.slice(0, 3))
      expect(await rowsOf(segments, { from: keyOf('a', 2), limit: 3 })).toEqual(rows.slice(1, 4))
      await segments.flush()
    }
  })

  test('takes the longest keys and rows of megabytes, and finds nothing under a key that is too long', async () => {
    const host = new Host()
    const segments = await host.segments(cachesOf({ 'block-tree': 10_000 }))
    const ids = range(40).map((i) => `${i % 2}${'k'.repeat(16_000)}${i}`)
    host.commit(put('', 'short'), ...ids.map((id, i) => put(id, 'v'.repeat(i === 7 ? 3e6 : 1))))
    await segments.flush()
    expect([(await valueAt(segments, ids[7])).length, (await rowsOf(segments)).length]).toEqual([3e6, 41])
    expect(await segments.get(Buffer.concat([keyOf(''), Buffer.alloc(2 ** 16)]))).toBeUndefined()
  })

  test('a key with many versions costs a read only a few blocks', async () => {
    const [host, caches] = [new Host(), cachesOf({ 'block-tree': 0 })]
    const segments = await host.segments(caches)
    for (const v of range(10_000)) host.commit(put(1, v), put(2, v))
    await segments.flush()
    expect(await rowsOf(segments, {}, host.nowMs - 5000)).toEqual(['{"id":1,"v":4999}', '{"id":2,"v":4999}'])
    expect(caches.stats().blockTree.misses).toBeLessThan(10)
  })

  test('a short range of the past is read without the rows that changed after it', async () => {
    const [host, caches] = [new Host(), cachesOf({ 'block-tree': 0 })]
    const segments = await host.segments(caches)
    for (const v of ['a', 'b']) host.commit(...range(5000).map((id) => put(id, v)))
    await segments.flush()
    expect(await rowsOf(segments, { limit: 1 }, host.nowMs - 1)).toEqual(['{"id":0,"v":"a"}'])
    expect(await diffOf(segments, { to: keyOf(2) }, host.nowMs - 1)).toHaveLength(3)
    expect(caches.stats().blockTree.misses).toBeLessThan(10)
  })

  test('a scan that its caller drops is ended by the collector', async () => {
    const [host, caches] = [new Host(), cachesOf()]
    const segments = await host.segments(caches)
    host.commit(...range(5000).map((id) => put(id, 0)))
    await segments.flush()
    setFlagsFromString('--expose-gc')
    const collect = runInNewContext('gc')
    const kept = segments.pages()
    let seen = (await kept.next()).value.length
    const pins = pinsOf(caches)
    await (() => segments.pages().next())()
    await eventually(() => collect() ?? pinsOf(caches) === pins)
    for await (const page of kept) seen += page.length
    expect([seen, pinsOf(caches)]).toEqual([5000, 0])
  })

  test('a scan that is left early, or cut by a close, leaves no pin', async () => {
    const [host, caches] = [new Host(), cachesOf()]
    const segments = await host.segments(caches)
    host.commit(...range(5000).map((id) => put(id, 0)))
    await segments.flush()
    for await (const _ of segments.pages()) break
    expect(pinsOf(caches)).toBe(0)
    const scan = segments.pages()
    await scan.next()
    await segments.close()
    expect(pinsOf(caches)).toBe(0)
    await expect(scan.next()).rejects.toMatchObject({ code: 'STOPPED' })
    await expect(segments.get(keyOf(1))).rejects.toMatchObject({ code: 'STOPPED' })
  })

  test('a scan never sees part of a commit that has several', async () => {
    const host = new Host()
    const segments = await host.segments()
    const read = host.read.bind(host)
    // The next commit becomes durable while the first is read, and the journal gives only its first part.
    host.read = async (sequence) => {
      if (sequence === 0) for (const id of [2, 3]) host.commit(put(id, 0))
      return (await read(sequence, 1000)).slice(0, 2)
    }
    host.commit(put(1, 0))
    expect([(await rowsOf(segments)).length, (await rowsOf(segments)).length]).toEqual([1, 3])
  })
})

describe('time', () => {
  test('a time before the retention is refused with the earliest, which can then be asked for', async () => {
    const host = new Host()
    const segments = await host.segments(cachesOf(), 60_000)
    host.commit(put(1, 'old'))
    host.pass(100_000)
    const earliestMs = host.nowMs - 60_000
    const refusal = { code: 'EXPIRED', earliestMs, message: expect.stringContaining(new Date(earliestMs).toJSON()) }
    await expect(segments.get(keyOf(1), earliestMs - 1)).rejects.toMatchObject(refusal)
    await expect(rowsOf(segments, {}, 0)).rejects.toMatchObject(refusal)
    await expect(diffOf(segments, {}, 0)).rejects.toMatchObject(refusal)
    host.pass(5000)
    for (const namedMs of [earliestMs, earliestMs + 20]) expect(await valueAt(segments, 1, namedMs)).toBe('old')
    await expect(segments.get(keyOf(1), earliestMs + 1000)).rejects.toMatchObject({ code: 'EXPIRED' })
  })

  test('a time to come, no time, and a diff that runs backwards are refused', async () => {
    const host = new Host()
    const segments = await host.segments()
    for (const read of [
      () => segments.get(keyOf(1), host.nowMs + 60_000),
      () => segments.get(keyOf(1), Number.NaN),
      () => diffOf(segments, {}, host.nowMs - 1, host.nowMs - 2),
    ])
      await expect(read()).rejects.toMatchObject({ code: 'CONFIG' })
  })

  test('an answer never changes, though the clock stands or goes back and the process dies', async () => {
    const host = new Host()
    let segments = await host.segments()
    host.commit(put(1, 'first'))
    host.pass(50)
    const askedMs = host.nowMs
    expect(await valueAt(segments, 1, askedMs)).toBe('first')
    host.nowMs -= 20
    host.commit(put(1, 'second'))
    crash(host)
    segments = await host.segments()
    for (const _ of ['before', 'after']) {
      expect([await valueAt(segments, 1), await valueAt(segments, 1, askedMs)]).toEqual(['second', 'first'])
      crash(host)
      segments = await host.segments()
    }
  })

  test('an idle table sheds its expired history, which a longer retention does not bring back', async () => {
    const host = new Host()
    const segments = await host.segments(cachesOf(), DAY_MS)
    const startMs = host.nowMs
    host.commit(...range(1000).map((id) => put(id, 'kept')), put('gone', 'secret'))
    await segments.flush()
    host.commit(remove('gone'))
    await segments.flush()
    for (const _ of range(3)) {
      host.pass(DAY_MS)
      await new Promise(setImmediate).then(() => compacted(segments))
    }
    await eventually(() => host.files().length === 1)
    expect([readFileSync(host.files()[0]).includes('secret'), host.timers.size]).toEqual([false, 0])
    await segments.close()
    const longer = await host.segments(cachesOf(), 30 * DAY_MS)
    await expect(longer.get(keyOf('gone'), startMs + 1)).rejects.toMatchObject({ code: 'EXPIRED' })
    expect(await rowsOf(longer)).toHaveLength(1000)
  })
})

describe('writing', () => {
  test('a quiet sink gets a file every few minutes, not one a commit, and then releases its journal', async () => {
    const host = new Host()
    const segments = await host.segments()
    for (const v of range(300)) {
      host.commit(put(v % 5, v))
      expect(await valueAt(segments, v % 5)).toBe(v)
    }
    expect([host.files(), host.released]).toEqual([[], 0])
    host.pass(300_000)
    await eventually(() => host.released === 300)
    expect(host.files()).toHaveLength(1)
  })

  test('the files stay few, and each row is written a few times', async () => {
    const host = new Host()
    const segments = await host.segments()
    let mostFiles = 0
    for (const round of range(64)) {
      host.commit(...range(70).map((i) => put(i * 64 + round, 'x'.repeat(1000))))
      await segments.flush().then(() => compacted(segments))
      mostFiles = Math.max(mostFiles, segments.status().files)
    }
    const { bytes, writtenBytes } = segments.status()
    expect([mostFiles <= 9, writtenBytes <= 6 * bytes]).toEqual([true, true])
  })

  test('merging waits while large flushes follow one another', async () => {
    const host = new Host()
    const segments = await host.segments()
    for (const round of range(4)) {
      host.commit(...range(9).map((id) => put(id, String(round).repeat(2 ** 20))))
      await segments.flush()
    }
    expect(segments.status()).toMatchObject({ files: 4, compactions: 0, isCompacting: true })
    expect([...host.timers]).toMatchObject([{ atMs: host.nowMs + 3000 }])
    host.pass(3000)
    await eventually(() => segments.status().files === 1)
  })

  test('while the disk refuses, the changes wait in the journal and the source is held', async () => {
    const host = new Host()
    const segments = await host.segments(cachesOf({}, 2 ** 16))
    // A folder in the place of the manifest's draft fails each flush at its last step.
    const obstacle = join(host.dir, 'manifest.json.draft')
    mkdirSync(obstacle)
    host.commit(...range(2500).map((id) => put(id, 'x'.repeat(1000))))
    await eventually(() => segments.status().error)
    expect([segments.status().error?.code, host.released, host.files()]).toEqual(['DISK', 0, []])
    expect(await rowsOf(segments)).toHaveLength(2500)

    const bytesAfter = host.bytesAfter.bind(host)
    host.bytesAfter = (sequence) => bytesAfter(sequence) * 2 ** 28
    host.commit(put('late', 1))
    expect([...host.holds]).toEqual([{ reason: 'the segments are behind' }])
    await expect(segments.get(keyOf('late'))).rejects.toMatchObject({ code: 'DISK' })

    rmSync(obstacle, { recursive: true })
    host.pass(20_000)
    await eventually(() => !segments.status().error)
    expect([await valueAt(segments, 'late'), host.holds.size, host.released > 0]).toEqual([1, 0, true])
  })

  test('what a crash left half written is removed, and its commits are read again', async () => {
    const host = new Host()
    await host.segments()
    host.commit(put(1, 'a'))
    crash(host)
    writeFileSync(join(host.dir, '000000000001.segment'), 'upsinkS')
    const segments = await host.segments()
    expect([host.files(), await valueAt(segments, 1)]).toEqual([[], 'a'])
    await segments.flush()
    expect(host.files().map((path) => basename(path))).toEqual(['000000000002.segment'])
  })
})

describe('history that this shard lacks', () => {
  const lost = (earliestMs: number) => ({
    code: 'EXPIRED',
    earliestMs,
    message: expect.stringContaining('history was lost'),
  })

  test('a new table was empty before its first commit, but one that existed starts from an image', async () => {
    const host = new Host()
    expect(await rowsOf(await new Host().segments(), {}, 5)).toEqual([])
    host.commit(put(1, 'a'))
    const imageMs = host.nowMs
    host.release(1)
    const segments = await host.segments()
    host.commit(put(1, 'b'))
    await expect(segments.get(keyOf(1), imageMs - 1)).rejects.toMatchObject({ code: 'EXPIRED' })
    expect(await valueAt(segments, 1)).toBe('b')
  })

  test.each<[string, (host: Host) => void]>([
    ['segments were off', (host) => host.epoch++],
    ['the journal lacks commits', () => undefined],
    ['the state was replaced', (host) => Object.assign(host, { stateId: 'state-2' })],
  ])('%s', async (_, interrupt) => {
    const host = new Host()
    const before = await host.segments()
    host.commit(put(1, 'a'), put(2, 'a'))
    await before.close()
    interrupt(host)
    host.release(host.commit(put(1, 'b'), remove(2)))
    const segments = await host.segments()
    expect(await rowsOf(segments, {}, host.nowMs)).toEqual(['{"id":1,"v":"b"}'])
    await expect(segments.get(keyOf(1), host.nowMs - 1)).rejects.toMatchObject(lost(host.nowMs))
    expect(host.files()).toHaveLength(1)
  })

  test("a cluster's copy that took in commits before its segments were open loses none", async () => {
    const host = Object.assign(new Host(), { hasAllNetChanges: true })
    await (await host.segments()).close()
    host.epoch++
    for (const v of ['a', 'b']) host.commit(put(1, v))
    expect(await valueAt(await host.segments(), 1, host.nowMs - 1)).toBe('a')
  })

  test('a start that was killed before it committed loses none', async () => {
    const host = new Host()
    await host.segments()
    for (const v of ['a', 'b']) host.commit(put(1, v))
    crash(host)
    host.lastWritingEpoch = host.epoch++
    expect(await valueAt(await host.segments(), 1, host.nowMs - 1)).toBe('a')
  })
})

describe('damage', () => {
  async function written(rowCount: number) {
    const host = new Host()
    const segments = await host.segments()
    for (const v of ['a', 'b']) host.commit(...range(rowCount).map((id) => put(id, v)))
    await segments.close()
    return { host, path: host.files()[0] }
  }
  const naming = (path: string) => ({ code: 'STATE_DAMAGED', message: expect.stringContaining(path) })

  test('a flipped bit anywhere is found', async () => {
    const { host, path } = await written(3)
    const sound = readFileSync(path)
    for (const at of range(sound.length)) {
      writeFileSync(
        path,
        sound.map((byte, i) => (i === at ? byte ^ (1 << (at % 8)) : byte)),
      )
      const caches = cachesOf()
      const segments = await host.segments(caches)
      await expect(rowsOf(segments, {}, host.nowMs - 1)).rejects.toMatchObject(naming(path))
      expect(pinsOf(caches)).toBe(0)
      await segments.close()
    }
  })

  test.each<[string, (path: string) => unknown]>([
    ['missing', (path) => rmSync(path)],
    ['cut short', (path) => truncateSync(path, 5000)],
    ["another's", async (path) => writeFileSync(path, readFileSync((await written(501)).path))],
  ])('a file that is %s is named, and the table can be written again', async (_, spoil) => {
    const { host, path } = await written(500)
    await spoil(path)
    const segments = await host.segments()
    await expect(segments.get(keyOf(1))).rejects.toMatchObject(naming(path))
    await expect(rowsOf(segments)).rejects.toMatchObject(naming(path))
    expect(segments.status().error).toMatchObject(naming('upsink rewrite-segments orders'))
    await segments.rewrite()
    expect([(await rowsOf(segments)).sort(), segments.status().error]).toEqual([host.contents(), undefined])
  })

  test('a rewrite keeps the history before a damaged file that nobody has met, and all of it if none is', async () => {
    const host = new Host()
    let segments = await host.segments()
    const moments: [number, string[]][] = []
    const commit = (...edits: Edit[]) => moments.push([host.commit(...edits) && host.nowMs, host.contents()])
    const expectMoments = async (...indexes: number[]) => {
      for (const i of indexes) expect((await rowsOf(segments, {}, moments[i][0])).sort()).toEqual(moments[i][1])
    }
    for (const round of range(3)) {
      commit(...range(30).map((i) => put(i * (round + 1), round)))
      commit(...[0, 7, 29].map((id) => remove(id * (round + 1))), remove(10 + round), remove(29 - round))
      await segments.flush()
    }
    await segments.rewrite()
    await expectMoments(0, 1, 2, 3, 4, 5)

    rmSync(host.files()[1])
    host.pass(10)
    commit(remove(1), put(2, 'last'))
    await segments.rewrite()
    for (const _ of ['as rewritten', 'after a crash and compactions']) {
      await expectMoments(0, 1, 6)
      const refusal = { code: 'EXPIRED', earliestMs: moments[6][0], message: expect.stringContaining('damaged') }
      for (const i of [2, 3, 4, 5]) await expect(rowsOf(segments, {}, moments[i][0])).rejects.toMatchObject(refusal)
      expect(await diffOf(segments, { to: keyOf(1), from: keyOf(1) }, moments[1][0])).toEqual([
        [keyOf(1).toString('hex'), '{"id":1,"v":0}', undefined],
      ])
      crash(host)
      segments = await host.segments()
      for (const v of range(4)) await (commit(put('later', v)) && segments.flush())
      await compacted(segments)
    }
  })

  test('newer files go on being merged behind a damaged one', async () => {
    const { host, path } = await written(500)
    rmSync(path)
    const segments = await host.segments()
    for (const v of range(20)) {
      host.commit(put('new', v))
      await segments.flush().then(() => compacted(segments))
    }
    expect([segments.status().files < 6, await valueAt(segments, 'new'), host.logs.length]).toEqual([true, 19, 1])
    await expect(rowsOf(segments)).rejects.toMatchObject(naming(path))
  })

  test('a damaged manifest refuses reads until a rewrite, and does not hold the journal', async () => {
    const { host } = await written(5)
    const path = join(host.dir, 'manifest.json')
    writeFileSync(path, readFileSync(path, 'utf8').replace('"sequence":2', '"sequence":1'))
    const segments = await host.segments()
    expect(host.commit(put(9, 'c'))).toBe(host.released)
    await expect(segments.get(keyOf(1))).rejects.toMatchObject(naming(path))
    await segments.rewrite()
    expect([await rowsOf(segments), host.files().length]).toEqual([host.contents(), 1])
  })
})
