import type { LocalShard } from '../service/local-shard.ts'
import type { Shards } from '../service/shards.ts'
import { type Questions, READS, type Streams } from './calls.ts'

/** Who may answer a call: any readable copy of a shard, only its owner's readable one, or its owner in any state. */
export type Need = 'any-copy' | 'own-copy' | 'runner'

/** A standby lags, so what it said of a past time would not be final. */
export function needOf(name: keyof Questions | keyof Streams, given: unknown): Need {
  if (!READS.has(name)) return 'runner'
  const isOfThePast = name === 'diff' || (given as { asOfMs?: number } | undefined)?.asOfMs !== undefined
  return isOfThePast ? 'own-copy' : 'any-copy'
}

/** The shard, if this process may answer for it now. */
export function servingShard(shards: Shards, need: Need, index: number): LocalShard | undefined {
  if (need === 'any-copy' || !shards.isShared) return shards.readable(index)
  const owned = shards.runners.find(({ local }) => local.index === index)?.local
  return need === 'runner' || shards.readable(index) === owned ? owned : undefined
}
