import { copyFileSync, cpSync, readdirSync, rmSync, statSync, truncateSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { Level } from '../../src/state/level.ts'
import { messageOf } from '../../src/support/errors.ts'
import { scratchDir } from '../support/scratch.ts'

const MEMORY = { writeBufferBytes: 2 ** 16, blockCacheBytes: 2 ** 16 }
const named = (dir: string, pattern: RegExp) => readdirSync(dir).find((name) => pattern.test(name))!

async function write(level: Level, from: number, until: number) {
  for (let key = from; key < until; key++) {
    level.put(Buffer.of(key), Buffer.alloc(20_000, key))
    await level.write()
  }
}

/** The keys that a copy of the folder has after some harm, or why it is refused. */
async function keysAfter(dir: string, harm: (copy: string) => void) {
  const copy = scratchDir({ inMemory: true })
  cpSync(dir, copy, { recursive: true })
  harm(copy)
  return Level.open(copy, MEMORY).then(
    async (level) =>
      (await level.page({ lt: Buffer.of(0xff) }, 99).finally(() => level.close())).map(([[key]]) => key).join(''),
    (error) => `refused: ${messageOf(error)}`,
  )
}

test('a cut in the manifest never drops a table in silence', async () => {
  const dir = scratchDir({ inMemory: true })
  const level = await Level.open(dir, MEMORY)
  await write(level, 0, 10).finally(() => level.close())
  const manifest = named(dir, /^MANIFEST/)
  for (let length = 0; length < statSync(join(dir, manifest)).size; length += 7) {
    const keys = await keysAfter(dir, (copy) => truncateSync(join(copy, manifest), length))
    expect(keys, `cut at ${length}`).toMatch(/^(0123456789$|refused)/)
  }
})

test('of two logs, as a kill during a flush leaves them, the older must be whole', async () => {
  const [live, dir] = [scratchDir({ inMemory: true }), scratchDir({ inMemory: true })]
  const level = await Level.open(live, MEMORY)
  // The fourth write fills the buffer, and the fifth starts a new log.
  await write(level, 0, 4)
  cpSync(live, dir, { recursive: true })
  await write(level, 4, 6).finally(() => level.close())
  const older = named(dir, /\.log$/)
  const newer = readdirSync(live).find((name) => name.endsWith('.log') && name !== older)!
  copyFileSync(join(live, newer), join(dir, newer))

  expect(await keysAfter(dir, () => {})).toBe('012345')
  expect(await keysAfter(dir, (copy) => truncateSync(join(copy, newer), 30_000))).toBe('01234')
  for (const length of [0, 30_000, 80_000])
    expect(await keysAfter(dir, (copy) => truncateSync(join(copy, older), length))).toMatch('follows a log that is cut')
  expect(await keysAfter(dir, (copy) => rmSync(join(copy, older)))).toMatch('is missing')
})
