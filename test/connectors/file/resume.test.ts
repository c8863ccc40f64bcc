import { execFileSync } from 'node:child_process'
import { appendFileSync, readFileSync, renameSync, writeFileSync } from 'node:fs'
import { writeFile } from 'node:fs/promises'
import { join, relative } from 'node:path'
import { gzipSync } from 'node:zlib'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import type { Positions } from '../../../src/pipeline/source.ts'
import { SEEDED } from '../../changelog/json-arbitraries.ts'
import { fileOf, read, scratchFolder } from './harness.ts'

const [A, B, C] = ['{"id":1}', '{"id":2}', '{"id":3}']
const CHANGED = { code: 'SOURCE', message: expect.stringMatching(/has changed/) }

test('runs that stop anywhere read each line once between them, as a plain split would', async () => {
  const length = fc.oneof(fc.constant(0), fc.nat(30), fc.nat(30), fc.integer({ min: 300_000, max: 1_200_000 }))
  const limits = fc.array(fc.integer({ min: 1, max: 4 }), { maxLength: 5 })
  await fc.assert(
    fc.asyncProperty(fc.array(length), limits, fc.boolean(), async (lengths, stops, isPacked) => {
      const lines = lengths.map((count, i) => String(i % 10).repeat(count))
      const path = fileOf(isPacked ? gzipSync(lines.join('\n'), { level: 1 }) : lines.join('\n'))
      const found: unknown[] = []
      let positions: Positions = {}
      for (const limit of [...stops, undefined, undefined]) {
        const run = await read([path], positions, limit)
        found.push(...run.lines.map((line, i) => [line, run.values[i] === lines[line - 1]]))
        positions = run.positions
      }
      expect(found).toEqual(lines.flatMap((line, i) => (line ? [[i + 1, true]] : [])))
    }),
    { ...SEEDED, numRuns: 40 },
  )
})

test('lag is the bytes left', async () => {
  const paths = [fileOf(`${A}\n${B}\n`), fileOf(C)]
  expect(await read(paths, {}, 1)).toMatchObject({ lag: B.length + 1 + C.length, isAtEnd: false })
})

test('a file that has grown goes on, under any path and after a move', async () => {
  const path = fileOf(`${A}\n`)
  const first = await read([path])
  appendFileSync(path, `${B}\n`)
  const second = await read([relative('.', path)], first.positions)
  expect(second).toMatchObject({ values: [B], lines: [2] })
  renameSync(path, `${path}.1`)
  appendFileSync(`${path}.1`, `${C}\n`)
  expect((await read([`${path}.1`], second.positions)).values).toEqual([C])
})

test('a gzip file that has gained a member goes on', async () => {
  const path = fileOf(gzipSync(`${A}\n`))
  const { positions } = await read([path])
  appendFileSync(path, gzipSync(`${B}\n`))
  expect((await read([path], positions)).values).toEqual([B])
})

test.each([
  ['is not read again once it ends', B, `\r\n${C}`, [C], [3]],
  ['is read again whole if it was cut', B.slice(0, 4), `${B.slice(4)}\n`, [B], [2]],
])('a last line with no newline %s', async (_, last, added, values, lines) => {
  const path = fileOf(`${A}\n${last}`)
  const { positions } = await read([path])
  appendFileSync(path, added)
  expect(await read([path], positions)).toMatchObject({ values, lines })
})

test.each([
  ['edited in the middle', (text: string) => text.replace(B, C)],
  ['edited in its last line', (text: string) => `${text.slice(0, -2)}9}\n${A}`],
  ['cut', (text: string) => text.slice(0, 20)],
])('a file that was %s is refused', async (_, edit) => {
  const path = fileOf(`${`${A}\n`.repeat(9000)}${B}\n${`${A}\n`.repeat(9000)}${C}`)
  const { positions } = await read([path])
  writeFileSync(path, edit(readFileSync(path, 'utf8')))
  await expect(read([path], positions)).rejects.toMatchObject(CHANGED)
})

test('a pipe goes on if it starts as the last one did, and is new input if it does not', async () => {
  const readPipe = async (content: string, positions?: Positions) => {
    const path = join(scratchFolder(), 'pipe')
    execFileSync('mkfifo', [path])
    return (await Promise.all([read([path], positions), writeFile(path, content)]))[0]
  }
  const { positions, lag } = await readPipe(`${A}\n${B}\n`)
  expect(lag).toBeUndefined()
  expect((await readPipe(`${A}\n${B}\n${C}\n`, positions)).values).toEqual([C])
  expect((await readPipe(`${C}\n${A}\n`, positions)).values).toEqual([C, A])
  await expect(readPipe(`${A}\n${C}\n`, positions)).rejects.toMatchObject(CHANGED)
})
