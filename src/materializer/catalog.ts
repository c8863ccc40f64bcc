import type { Logger } from 'pino'
import type { SourceTable } from '../changelog/change.ts'
import type { ColumnType, ColumnTypes, TableShape } from '../changelog/columns.ts'
import { isStringTag, keyPartEnd } from '../changelog/key.ts'
import type { Partition } from '../changelog/message.ts'
import type { Document, Documents } from '../state/documents.ts'
import { badData, rebuildAdvice, UpsinkError } from '../support/errors.ts'
import { isSameSet, type MatchSetting, sinkName, type TableSettings } from './settings.ts'

/** How rows are keyed and told apart. Stored rows depend on it, so it cannot change without a rebuild. */
export interface Rules {
  readonly key: readonly string[]
  /** In the sink's names. */
  readonly match: MatchSetting
  /** Where `match` defaulted to the source's key: that key, in the source's names. */
  readonly sourceKey?: readonly string[]
}

/** What a sink's first row decides. */
export interface Settlement {
  readonly rules: Rules
  /** For each key column, whether that row had a string there. */
  readonly isStringKey: readonly boolean[]
}

/** `firstKey` is encoded. */
export function settlementOf(rules: Rules, firstKey: Buffer): Settlement {
  let at = 0
  const isStringKey = rules.key.map(() => {
    const start = at
    at = keyPartEnd(firstKey, start, firstKey.length)
    return isStringTag(firstKey[start])
  })
  return { rules, isStringKey }
}

interface Stored extends Partial<Settlement> {
  /** The column settings that the rules were settled under. */
  columns?: string
  /** And how keys were spread, if over several shards. */
  spread?: string
  types: [string, ColumnType][]
  /** The source time of the change that last altered a type. */
  typedAtMs?: number
  tables: string[]
  partitions: [topic: string, partition: number][]
}

export function matchColumns({ key, match }: Pick<Rules, 'key' | 'match'>): readonly string[] | undefined {
  return match === 'row' ? undefined : match === 'key' ? key : match
}

/** What a sink has learnt of its table: the rules, the column types, and short ids for where rows come from. */
export class Catalog {
  readonly #document: Document<Stored>
  readonly #settings: TableSettings
  readonly #log: Logger
  readonly #partitionIds = new WeakMap<Partition, number>()
  #lastOrigin: Partition | undefined
  #lastPartitionId = 0
  /** Rules that no row has been stored under yet, so that a mistyped key can still be mended. */
  #proposed: Rules | undefined
  #shape: TableShape | undefined

  constructor(documents: Documents, settings: TableSettings, log: Logger) {
    this.#document = documents.open<Stored>('catalog', { types: [], tables: [], partitions: [] })
    this.#settings = settings
    this.#log = log
  }

  /** Refuses settings that the stored rows were not written under. */
  checkSettings(sink: string): void {
    const { rules, columns, spread } = this.#document.value
    if (!rules) return
    const refuse = (setting: string, before: unknown, now: unknown): never => {
      const change = `was ${JSON.stringify(before)} when its state was written, and is now ${JSON.stringify(now)}`
      throw new UpsinkError('CONFIG', `The ${setting} of ${sink} ${change}. Put it back, or: ${rebuildAdvice(sink)}`)
    }
    const { key = rules.key, match = rules.match } = this.#settings
    if (JSON.stringify(key) !== JSON.stringify(rules.key)) refuse('key', rules.key, key)
    const [before, now] = [matchColumns(rules), matchColumns({ key, match })]
    if (before && now ? !isSameSet(before, now) : before !== now) refuse('match', rules.match, match)
    if (columns !== this.#columnsJson()) refuse('columns setting', JSON.parse(columns ?? '{}'), this.#settings.columns)
    if (spread !== this.#spreadJson()) {
      const [stored, given] = [spread, this.#spreadJson()].map((json) => (json ? JSON.parse(json) : { shards: 1 }))
      refuse('sharding', stored, given)
    }
  }

  #spreadJson(): string | undefined {
    const { shardCount = 1, partitioning } = this.#settings.sharding ?? {}
    return shardCount > 1
      ? JSON.stringify({ shards: shardCount, partitioner: partitioning?.partitioner, key: partitioning?.key })
      : undefined
  }

  #columnsJson(): string {
    const { pick, drop, rename, unmatched } = this.#settings.columns
    const renames = rename && Object.fromEntries(Object.entries(rename).sort())
    return JSON.stringify({
      pick: pick?.toSorted(),
      drop: drop?.toSorted(),
      rename: renames,
      unmatched: unmatched?.toSorted(),
    })
  }

  get rules(): Rules | undefined {
    return this.#document.value.rules ?? this.#proposed
  }

  get isSettled(): boolean {
    return this.#document.value.rules !== undefined
  }

  /** The rules, with the defaults that this table calls for if none are settled. */
  rulesFor(table: SourceTable): Rules {
    const { rules } = this.#document.value
    if (rules) return rules
    const namedKey = table.key?.map((column) => sinkName(this.#settings.columns, column))
    const key = this.#settings.key ?? namedKey
    if (!key) throw badData('the sink has no key, and the message names none: set key (--key)')
    const match = this.#settings.match ?? (table.style === 'retract' ? 'row' : undefined)
    if (match === undefined && table.style === 'cdc' && namedKey)
      this.#proposed = { key, match: namedKey, sourceKey: table.key }
    else this.#proposed = { key, match: match ?? 'key' }
    return this.#proposed
  }

  /** Whether the rules depend on the first change. */
  get hasDefaultedRules(): boolean {
    return !this.#settings.key || !this.#settings.match
  }

  /** Only the first call counts. */
  settle({ rules, isStringKey }: Settlement): void {
    if (this.isSettled) return
    Object.assign(this.#document.value, {
      rules,
      isStringKey,
      columns: this.#columnsJson(),
      spread: this.#spreadJson(),
    })
    this.#changed()
    if (this.hasDefaultedRules) {
      this.#log.info({ key: rules.key, match: rules.match }, 'settled the key and the match at the first change')
    }
  }

  get shape(): TableShape | undefined {
    const key = this.#document.value.rules?.key ?? this.#settings.key
    this.#shape ??= key && { key, types: new Map(this.#document.value.types) }
    return this.#shape
  }

  isStringKey(column: number): boolean {
    return this.#document.value.isStringKey?.[column] ?? false
  }

  /**
   * A column keeps its place, and takes the type that it was last seen with; but a partition that lags brings no old
   * type back, where source times show that. Gives whether anything changed.
   */
  learnTypes(types: ColumnTypes, sourceTimeMs: number | undefined): boolean {
    const stored = this.#document.value
    const isLate = sourceTimeMs !== undefined && sourceTimeMs < (stored.typedAtMs ?? 0)
    const merged = [...new Map([...stored.types, ...types, ...(isLate ? stored.types : [])])]
    if (JSON.stringify(merged) === JSON.stringify(stored.types)) return false
    stored.types = merged
    if (!isLate) stored.typedAtMs = sourceTimeMs
    this.#changed()
    return true
  }

  tableId(name: string): number {
    const { tables } = this.#document.value
    if (!tables.includes(name)) {
      tables.push(name)
      this.#document.changed()
    }
    return tables.indexOf(name)
  }

  get tableCount(): number {
    return this.#document.value.tables.length
  }

  tableName(id: number): string {
    return this.#document.value.tables[id]
  }

  partitionId(origin: Partition): number {
    if (origin !== this.#lastOrigin) {
      this.#lastOrigin = origin
      this.#lastPartitionId = this.#findPartitionId(origin)
    }
    return this.#lastPartitionId
  }

  #findPartitionId(origin: Partition): number {
    let id = this.#partitionIds.get(origin)
    if (id !== undefined) return id
    const { partitions } = this.#document.value
    id = partitions.findIndex(([topic, partition]) => topic === origin.topic && partition === origin.partition)
    if (id < 0) {
      id = partitions.push([origin.topic, origin.partition]) - 1
      this.#document.changed()
    }
    this.#partitionIds.set(origin, id)
    return id
  }

  partition(id: number): Partition {
    const [topic, partition] = this.#document.value.partitions[id]
    return { topic, partition }
  }

  #changed(): void {
    this.#shape = undefined
    this.#document.changed()
  }
}
