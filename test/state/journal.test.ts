import { readdirSync, readFileSync, rmSync, truncateSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { Journal } from '../../src/state/journal.ts'
import { scratchDir } from '../support/scratch.ts'

async function written(count: number, fileBytes?: number) {
  const dir = scratchDir({ inMemory: true })
  const journal = await Journal.open(dir, { fileBytes })
  for (let i = 1; i <= count; i++)
    await journal.append([Buffer.from('frame '), Buffer.alloc(0), Buffer.from(String(i))])
  await journal.close()
  return {
    dir,
    files: readdirSync(dir)
      .sort()
      .map((name) => join(dir, name)),
  }
}

async function readAll(dir: string, after = 0) {
  const journal = await Journal.open(dir)
  const texts: string[] = []
  try {
    while (after + texts.length < journal.lastSequence) {
      texts.push(...(await journal.read(after + texts.length, 50)).map(({ payload }) => payload.toString()))
    }
  } finally {
    await journal.close()
  }
  return texts
}

const frames = (count: number) => Array.from({ length: count }, (_, i) => `frame ${i + 1}`)

test('reads back across files, and keeps its numbering when all is trimmed', async () => {
  const { dir } = await written(100, 100)
  expect(await readAll(dir)).toEqual(frames(100))
  const journal = await Journal.open(dir)
  await journal.trim(50)
  expect(await readAll(dir, 50)).toEqual(frames(100).slice(50))
  await journal.trim(100)
  await journal.close()
  const reopened = await Journal.open(dir)
  expect([reopened.lastSequence, reopened.bytesAfter(100), readdirSync(dir).length]).toEqual([100, 0, 1])
  await reopened.close()
})

test('cuts off a last frame that is torn at any byte, and goes on', async () => {
  for (let cut = 1; cut <= 35; cut++) {
    const { dir, files } = await written(3)
    truncateSync(files[0], readFileSync(files[0]).length - cut)
    const journal = await Journal.open(dir)
    await journal.append([Buffer.from('again')])
    await journal.close()
    expect(await readAll(dir)).toEqual([...frames(2), 'again'])
  }
})

test('the frames of one write count all or not at all, whichever of its pages a crash lost', async () => {
  const { dir, files } = await written(2)
  const wholeBytes = readFileSync(files[0]).length
  const journal = await Journal.open(dir)
  await journal.append(...['a', 'b', 'c'].map((text) => [Buffer.from(text)]))
  await journal.close()
  expect(await readAll(dir)).toEqual([...frames(2), 'a', 'b', 'c'])
  const sound = readFileSync(files[0])
  for (let at = wholeBytes; at < sound.length; at++) {
    for (const torn of [sound.subarray(0, at), sound.map((byte, i) => (i === at ? ~byte : byte))]) {
      writeFileSync(files[0], torn)
      expect(await readAll(dir)).toEqual(frames(2))
    }
  }
})

test('refuses a flipped bit anywhere before the last frame', async () => {
  const { dir, files } = await written(3)
  const sound = readFileSync(files[0])
  for (let at = 0; at < sound.length - 35; at++) {
    writeFileSync(
      files[0],
      sound.map((byte, i) => (i === at ? byte ^ 4 : byte)),
    )
    await expect(readAll(dir), `byte ${at}`).rejects.toMatchObject({ code: 'STATE_DAMAGED' })
  }
})

test.each(['missing', 'cut short'])('refuses a file in the middle that is %s', async (damage) => {
  const { dir, files } = await written(20, 100)
  if (damage === 'missing') rmSync(files[2])
  else truncateSync(files[2], 50)
  await expect(readAll(dir)).rejects.toMatchObject({ code: 'STATE_DAMAGED' })
})

test('without syncs, goes on from before the first frame that a power cut tore', async () => {
  const { dir, files } = await written(3)
  const sound = readFileSync(files[0])
  for (let at = 8; at < sound.length; at += 5) {
    writeFileSync(
      files[0],
      sound.map((byte, i) => (i === at ? byte ^ 4 : byte)),
    )
    await (await Journal.open(dir, { syncsAppends: false })).close()
    expect(await readAll(dir)).toEqual(frames(Math.floor((at - 8) / 35)))
  }
})
