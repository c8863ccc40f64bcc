// A small durable file: one line of JSON, {"version":N,"value":...}, and then a line with that line's CRC-32 in decimal.

import { crc32 } from '../support/checksums.ts'
import { UpsinkError } from '../support/errors.ts'
import { readFileIfPresent, replaceFile } from '../support/files.ts'

export function writeJsonFile(path: string, version: number, value: unknown): Promise<void> {
  const json = JSON.stringify({ version, value })
  return replaceFile(path, `${json}\n${crc32(json)}\n`)
}

export async function readJsonFile<T>(path: string, version: number): Promise<T | undefined> {
  const bytes = await readFileIfPresent(path)
  if (!bytes) return undefined
  const [json, checksum] = bytes.toString().split('\n')
  if (checksum !== String(crc32(json))) throw new UpsinkError('STATE_DAMAGED', `${path} fails its checksum.`)
  const stored = JSON.parse(json) as { version: number; value: T }
  if (stored.version === version) return stored.value
  const cause = `${path} has format version ${stored.version}, and this release reads ${version}.`
  throw new UpsinkError('STATE_DAMAGED', cause)
}
