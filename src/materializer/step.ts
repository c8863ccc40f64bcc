import type { Change } from '../changelog/change.ts'
import type { ColumnTypes } from '../changelog/columns.ts'
import type { Row } from '../changelog/row.ts'
import type { Rules } from './catalog.ts'

/** A source table as the sink sees it. */
export interface SinkTable {
  readonly id: number
  readonly rules: Rules
  /** In the sink's names. */
  readonly types: ColumnTypes
  /** Whether its changes may leave out values that the sink's visible row then has to give. */
  readonly fillsFromSink: boolean
}

/** One add or retraction of a whole row. A retraction and then an add from the same change are an update. */
export interface Step {
  readonly isAdd: boolean
  /** With the sink's columns. */
  readonly row: Row
  /** The image as it came, which has the source's key even where the sink drops that. */
  readonly sourceRow: Row
  readonly table: SinkTable
  readonly change: Change
  /** On a retraction whose row another source key's may have overwritten, which must then stay. */
  readonly isOnlyIfVisible: boolean
}
