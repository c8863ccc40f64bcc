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

interface Stored {
  rules?: Rules
  /** The column settings that the rules were settled under. */
  columns?: string
  /** For each key column, whether the first row had a string there. */
  isStringKey?: boolean[]
  types: [string, ColumnType][]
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
    const { rules, columns } = this.#document.value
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

  /** Stores the rules that the first row came under, given its encoded key. */
  settle(rules: Rules, firstKey: Buffer): void {
    let at = 0
    const isStringKey = rules.key.map(() => {
      const start = at
      at = keyPartEnd(firstKey, start, firstKey.length)
      return isStringTag(firstKey[start])
    })
    Object.assign(this.#document.value, { rules, isStringKey, columns: this.#columnsJson() })
    this.#changed()
    if (!this.#settings.key || !this.#settings.match) {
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

  /** A column keeps its place, and takes the type that it was last seen with. */
  learnTypes(types: ColumnTypes): void {
    const merged = [...new Map([...this.#document.value.types, ...types])]
    if (JSON.stringify(merged) === JSON.stringify(this.#document.value.types)) return
    this.#document.value.types = merged
    this.#changed()
  }

  tableId(name: string): number {
    const { tables } = this.#document.value
    if (!tables.includes(name)) {
      tables.push(name)
      this.#document.changed()
    }
    return tables.indexOf(name)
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
