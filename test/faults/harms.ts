import { readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'

type Below = (bound: number) => number

/** A state's files by their paths, with numbers and ids left out. */
export function filesByKind(dir: string) {
  const kinds = new Map<string, string[]>()
  for (const name of readdirSync(dir, { recursive: true, encoding: 'utf8' }).sort()) {
    const [facts, kind] = [statSync(join(dir, name)), name.replace(/[\da-f-]{36}|\d+/g, '#')]
    // LevelDB never reads its diary.
    if (facts.isFile() && facts.size > 0 && !/LOG(\.old)?$/.test(name))
      kinds.set(kind, [...(kinds.get(kind) ?? []), join(dir, name)])
  }
  return kinds
}

/** Each gives what it did, for a failure's message. */
export const HARMS = {
  flip(path: string, below: Below) {
    const bytes = readFileSync(path)
    const at = below(bytes.length)
    bytes[at] ^= 1 << below(8)
    writeFileSync(path, bytes)
    return `flipped at ${at} of ${bytes.length}`
  },
  cut(path: string, below: Below) {
    const bytes = readFileSync(path)
    const at = below(bytes.length)
    writeFileSync(path, bytes.subarray(0, at))
    return `cut at ${at} of ${bytes.length}`
  },
  remove(path: string) {
    rmSync(path)
    return 'removed'
  },
}
