import type { LogPosition } from '../changelog/change.ts'
import type { Document, Documents } from '../state/documents.ts'
import { comparePositions, isNotLater, type Moment } from './log-order.ts'

/** How a change stands to all that its partition brought before it. Two changes can share a position. */
export type Novelty = 'new' | 'level' | 'resent'

interface HighMark {
  position: LogPosition
  sourceTimeMs?: number | undefined
}

/** The highest log position and the latest source time that each partition has brought. */
export class HighMarks {
  /** By partition id. */
  readonly #document: Document<(HighMark | null)[]>

  constructor(documents: Documents) {
    this.#document = documents.open('high-marks', [])
  }

  noveltyOf(partitionId: number, change: Moment): Novelty {
    const mark = this.#document.value[partitionId]
    if (!mark || !change.position || !isNotLater(change, mark)) return 'new'
    const order = comparePositions(change.position, mark.position)
    return order > 0 ? 'new' : order === 0 ? 'level' : 'resent'
  }

  advance(partitionId: number, { position, sourceTimeMs }: Moment): void {
    if (!position) return
    const marks = this.#document.value
    marks[partitionId] ??= { position, sourceTimeMs }
    const mark = marks[partitionId]
    if (comparePositions(position, mark.position) > 0) mark.position = position
    if (sourceTimeMs !== undefined) mark.sourceTimeMs = Math.max(sourceTimeMs, mark.sourceTimeMs ?? 0)
    this.#document.changed()
  }
}
