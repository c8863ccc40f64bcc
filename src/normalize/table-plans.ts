import type { Logger } from 'pino'
import type { Change, SourceTable } from '../changelog/change.ts'
import { KeyEncoder } from '../changelog/key.ts'
import { describePosition } from '../changelog/message.ts'
import { type Catalog, matchColumns } from '../materializer/catalog.ts'
import type { Peers } from '../materializer/peers.ts'
import { includesAll, isSameSet, sourceName, type TableSettings } from '../materializer/settings.ts'
import type { SinkTable } from '../materializer/step.ts'
import { badData } from '../support/errors.ts'
import { LogLimit } from '../support/log-limit.ts'
import type { Projection } from './projection.ts'
import type { TombstoneTables } from './tombstone-tables.ts'

/** How one source table's changes are made whole. */
export interface TablePlan extends SinkTable {
  /** Undefined for a stream of whole retractions, which needs no making whole. */
  readonly sourceKey: KeyEncoder | undefined
  /** Whether the messages name that key. If they do not, the match's columns stand in for it. */
  readonly isKeyNamed: boolean
  /** Whether the last row of each source key is kept, since the sink's own histories cannot be searched by it. */
  readonly keepsSourceRows: boolean
  /** Whether an old image that may be mostly filler can at worst retract nothing. */
  readonly isImageSafe: boolean
  /** Whether one source key's upsert can overwrite another's row, whose retraction must then leave the newer row alone. */
  readonly sharesKeys: boolean
}

export interface PlanSettings {
  readonly table: TableSettings
  /** Names of the tables to keep, with `*` for any run of characters; all if undefined. */
  readonly tables: readonly string[] | undefined
  readonly hasOperators: boolean
  readonly log: Logger
  readonly peers: Peers | undefined
}

/** A pattern matches a whole name, or the end of one from a dot on: `orders` matches `shop.public.orders`. */
function tablePattern(patterns: readonly string[]): RegExp {
  const literal = (text: string): string => text.replace(/[\\^$.+?()[\]{}|]/g, '\\$&')
  return new RegExp(`(?:^|\\.)(?:${patterns.map((pattern) => pattern.split('*').map(literal).join('.*')).join('|')})$`)
}

export class TablePlans {
  readonly #settings: PlanSettings
  readonly #catalog: Catalog
  readonly #projection: Projection
  readonly #tombstones: TombstoneTables
  readonly #logLimit = new LogLimit()
  readonly #wanted: RegExp | undefined
  readonly #isWanted = new WeakMap<SourceTable, boolean>()
  readonly #plans = new WeakMap<SourceTable, TablePlan>()
  #lastTable: SourceTable | undefined
  #lastPlan: TablePlan | undefined

  constructor(settings: PlanSettings, catalog: Catalog, projection: Projection, tombstones: TombstoneTables) {
    this.#tombstones = tombstones
    this.#settings = settings
    this.#catalog = catalog
    this.#projection = projection
    this.#wanted = settings.tables && tablePattern(settings.tables)
  }

  /** The change's table, unless the sink leaves that out. */
  wantedTable(change: Change, partitionId: number): SourceTable | undefined {
    const { table } = change
    if (table.name !== '') this.#tombstones.note(partitionId, change)
    else if (change.op === 'tombstone') return this.#tableOfTombstone(change, partitionId)
    else if (this.#wanted) throw badData('the sink keeps only some tables, but the message names none')
    return this.#isKept(table) ? table : undefined
  }

  #tableOfTombstone(change: Change, partitionId: number): SourceTable | undefined {
    const table = this.#tombstones.tableOf(partitionId, change)
    if (table) return this.#isKept(table) ? table : undefined
    if (!this.#wanted && (!this.#catalog.isSettled || !this.of(change.table).keepsSourceRows)) return change.table
    if (!this.#tombstones.followsDelete(partitionId) && this.#logLimit.allows(Date.now())) {
      const position = describePosition(change.message.origin, change.message.offset)
      this.#settings.log.warn(
        { position },
        'left out a tombstone that follows no delete and could be of several tables',
      )
    }
    return undefined
  }

  #isKept(table: SourceTable): boolean {
    if (!this.#wanted) return true
    if (!this.#isWanted.has(table)) this.#isWanted.set(table, this.#wanted.test(table.name))
    return this.#isWanted.get(table) as boolean
  }

  of(table: SourceTable, sourceTimeMs?: number): TablePlan {
    if (table === this.#lastTable) return this.#lastPlan as TablePlan
    const plan = this.#plans.get(table) ?? this.#plan(table, sourceTimeMs)
    if (this.#catalog.isSettled) {
      this.#plans.set(table, plan)
      this.#lastTable = table
      this.#lastPlan = plan
    }
    return plan
  }

  #plan(table: SourceTable, sourceTimeMs: number | undefined): TablePlan {
    const { columns, match: chosenMatch } = this.#settings.table
    const rules = this.#catalog.rulesFor(table)
    if (rules.sourceKey && table.key && !chosenMatch && !isSameSet(rules.sourceKey, table.key)) {
      const [now, before] = [table.key, rules.sourceKey].map((key) => JSON.stringify(key))
      throw badData(
        `the source's key is ${now} here, but was ${before}; if those columns still tell rows apart, set match to them`,
      )
    }
    const types = this.#projection.types(table.types)
    if (this.#catalog.learnTypes(types, sourceTimeMs))
      this.#settings.peers?.tellAll({ kind: 'types', types: [...types], sourceTimeMs })
    const match = matchColumns(rules)
    const sinkKey = rules.key.map((column) => sourceName(columns, column))
    const standIn = rules.sourceKey ?? match?.map((column) => sourceName(columns, column)) ?? sinkKey
    const sourceKey = table.style === 'retract' ? undefined : (table.key ?? standIn)
    const isMatchInKey = match !== undefined && includesAll(rules.key, match)
    const isKeyedAsSource = sourceKey !== undefined && isSameSet(sinkKey, sourceKey) && isMatchInKey
    const keepsSourceRows =
      sourceKey !== undefined && match !== undefined && (!isKeyedAsSource || this.#settings.hasOperators)
    return {
      id: this.#catalog.tableId(table.name),
      rules,
      types,
      sourceKey: sourceKey && new KeyEncoder(sourceKey.toSorted(), 'source key', { allowsNull: true }),
      isKeyNamed: table.key !== undefined,
      keepsSourceRows,
      fillsFromSink: match !== undefined && !keepsSourceRows && !table.hasWholeRows,
      isImageSafe: !isMatchInKey || includesAll(sourceKey ?? [], sinkKey),
      sharesKeys: table.style === 'upsert' && isMatchInKey && !isKeyedAsSource && !this.#settings.hasOperators,
    }
  }
}
