import { jsonOf, keyData } from '../../../connectors/hazelcast/data.ts'
import type { Data } from '../../../connectors/hazelcast/library.ts'
import { encodeKeyPart } from '../../changelog/key.ts'
import { badData } from '../../support/errors.ts'
import { ANY_KEY } from '../keys.ts'
import type { Expiry } from '../map.ts'

/** What becomes of an entry: its value as JSON or, to remove it, none. */
export interface Edit {
  readonly row: Buffer | undefined
  readonly expiry?: Expiry | undefined
}

export interface KeyedEdit extends Edit {
  readonly key: Buffer
}

/** Gives undefined to leave the entry as it is. It may be asked again. */
export type Decide = (current: Buffer | undefined) => Promise<Edit | undefined>

/** A shared map's entries, with or without a store behind them. The caller runs no two writes of one key at once. */
export interface Entries {
  /** In the order of the keys, which are different. */
  read(keys: readonly Buffer[]): Promise<(Buffer | undefined)[]>
  /** Of different keys, whatever they hold. */
  write(edits: readonly KeyedEdit[]): Promise<void>
  /** Gives the value before. */
  swap(edit: KeyedEdit): Promise<Buffer | undefined>
  /** One atomic step. Gives the value that was decided on. */
  update(key: Buffer, decide: Decide): Promise<Buffer | undefined>
  clear(): Promise<void>
}

export function dataOfKey(key: Buffer): Data {
  return keyData(ANY_KEY, key)
}

export function keyOfData(data: Data): Buffer {
  return encodeKeyPart(String(rowOfData(data)), false)
}

export function rowOfData(data: Data): Buffer
export function rowOfData(data: Data | null | undefined): Buffer | undefined
export function rowOfData(data: Data | null | undefined): Buffer | undefined {
  if (!data) return undefined
  const json = jsonOf(data)
  if (json) return json
  throw badData('The Hazelcast map holds a Java object; a shared map takes HazelcastJsonValue, strings and numbers.')
}

const CALLS_AT_ONCE = 500

/** Keeps a large call from filling the client and the members with requests. */
export async function inChunks<Item, Result>(
  items: readonly Item[],
  work: (chunk: readonly Item[]) => Promise<Result[]>,
): Promise<Result[]> {
  const results: Result[] = []
  for (let start = 0; start < items.length; start += CALLS_AT_ONCE)
    results.push(...(await work(items.slice(start, start + CALLS_AT_ONCE))))
  return results
}

/** As `Promise.all`, but nothing is still under way when it rejects. */
export async function allEnded<Result>(calls: readonly Promise<Result>[]): Promise<Result[]> {
  await Promise.allSettled(calls)
  return Promise.all(calls)
}
