import type { StrategySettings } from '../../strategies/index.ts'
import type { Sharding } from '../cluster/routing/sharding.ts'

export type MatchSetting = 'row' | 'key' | readonly string[]

/** `pick`, `drop` and the keys of `rename` are the source's names; all other settings use the sink's. */
export interface ColumnSettings {
  readonly pick?: readonly string[] | undefined
  readonly drop?: readonly string[] | undefined
  readonly rename?: Readonly<Record<string, string>> | undefined
  readonly unmatched?: readonly string[] | undefined
}

/** What decides a sink's table. A key or a match that is left out is settled at the first change. */
export interface TableSettings {
  readonly key: readonly string[] | undefined
  readonly match: MatchSetting | undefined
  readonly columns: ColumnSettings
  readonly strategy: StrategySettings
  readonly ttlMs: number | undefined
  /** Set where the sink has several shards. */
  readonly sharding?: Sharding | undefined
}

export function includesAll(columns: readonly string[], wanted: readonly string[]): boolean {
  return wanted.every((column) => columns.includes(column))
}

export function isSameSet(a: readonly string[], b: readonly string[]): boolean {
  return includesAll(a, b) && includesAll(b, a)
}

export function sinkName({ rename }: ColumnSettings, sourceColumn: string): string {
  return rename && Object.hasOwn(rename, sourceColumn) ? rename[sourceColumn] : sourceColumn
}

export function sourceName({ rename = {} }: ColumnSettings, sinkColumn: string): string {
  return Object.keys(rename).find((column) => rename[column] === sinkColumn) ?? sinkColumn
}
