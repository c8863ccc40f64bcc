import { isUtf8 } from 'node:buffer'
import { fromBase64 } from '../changelog/stored-message.ts'
import type { DeadLetter } from '../pipeline/dead-letters.ts'

/** Text if it is UTF-8, and else the bytes. */
export type Readable = string | Buffer | null

/** A dead letter with its message as it was sent, and not in base64. */
export interface TestLetter extends Omit<DeadLetter, 'key' | 'value' | 'headers'> {
  readonly key: Readable
  readonly value: Readable
  readonly headers: Readonly<Record<string, Readable>>
}

export function readable(bytes: Buffer | null): Readable {
  return bytes && isUtf8(bytes) && !bytes.includes(0) ? bytes.toString() : bytes
}

export function readableLetter({ key = null, value = null, headers = [], ...facts }: DeadLetter): TestLetter {
  const part = (base64: string | null): Readable => readable(fromBase64(base64))
  const named = headers.map(([name, content]) => [name, part(content)])
  return { ...facts, key: part(key), value: part(value), headers: Object.fromEntries(named) }
}
