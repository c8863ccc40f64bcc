// LEGACY, tag 1: a list whose own header is the f64 time of the key's last change. Its items have no stamp.

import type { Slot } from '../src/state/slot.ts'
import { rowCount, type StampedEntry } from './history.ts'
import { LIST_HEADER_BYTES, ListLayout } from './list-layout.ts'

const CHANGED_AT = LIST_HEADER_BYTES

export class LegacyLayout extends ListLayout {
  constructor() {
    super(1, 8, 0)
  }

  expire(head: Slot, untilMs: number): number {
    const hidden = rowCount(head) - 1
    if (hidden === 0 || changedAtMs(head) > untilMs) return 0
    this.cut(head, this.firstItem, this.newestItem(head), hidden)
    return hidden
  }

  protected touch(head: Slot, nowMs: number): void {
    head.view.setFloat64(head.start + CHANGED_AT, nowMs, true)
  }

  protected hideNewest(): number {
    return 0
  }

  protected writeStamp(): void {
    // Rows are told apart by their place alone.
  }

  /** The key's last change is the latest that any row can have been hidden, so no row expires early. */
  protected readStamp(head: Slot, _item: number, index: number): Omit<StampedEntry, 'entry'> {
    return { sequence: index + 1, hiddenAtMs: changedAtMs(head) }
  }
}

function changedAtMs(head: Slot): number {
  return head.view.getFloat64(head.start + CHANGED_AT, true)
}
