import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { onTestFinished } from 'vitest'
import { createFileSource } from '../../../connectors/file/source.ts'
import { ABSENT, type Message } from '../../../src/changelog/message.ts'
import type { Positions } from '../../../src/pipeline/source.ts'

export function scratchFolder() {
  const dir = mkdtempSync(join(tmpdir(), 'upsink-file-'))
  onTestFinished(() => rmSync(dir, { recursive: true, force: true }))
  return dir
}

export function fileOf(content: string | Buffer) {
  const path = join(scratchFolder(), 'input')
  writeFileSync(path, content)
  return path
}

export function partOf({ bytes }: Message, start: number, end: number) {
  return start === ABSENT ? null : bytes.toString('latin1', start, end)
}

/** Reads as a pipeline would, up to `limit` messages, and gives the positions as a state would hold them. */
export async function read(paths: string[], from: Positions = {}, limit = Number.POSITIVE_INFINITY) {
  const source = createFileSource({ paths, log: { info() {} } })
  const stopping = new AbortController()
  const messages: Message[] = []
  let positions = from
  try {
    await source.open({ stateId: 'state', positions, isRebuilt: false }, stopping.signal)
    const isCovered = await source.markEnd()
    while (messages.length < limit) {
      const batch = await source.next()
      if (!batch) break
      const taken = batch.messages.slice(0, limit - messages.length)
      for (const message of taken) messages.push(message)
      positions = JSON.parse(JSON.stringify({ ...positions, ...batch.positionsAfter(taken.length) }))
    }
    const values = messages.map((message) => partOf(message, message.valueStart, message.valueEnd))
    const lines = messages.map(({ offset }) => offset)
    return { messages, values, lines, positions, lag: source.lag(positions), isAtEnd: isCovered(positions) }
  } finally {
    stopping.abort()
    await source.close()
  }
}
