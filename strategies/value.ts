// VALUE, tag 2: a list with no header of its own. Each item's stamp is its f64 sequence and the f64 time it was hidden.

import type { Slot } from '../src/state/slot.ts'
import type { StampedEntry } from './history.ts'
import { ListLayout } from './list-layout.ts'

const SEQUENCE = 0
const HIDDEN_AT = 8

export class ValueLayout extends ListLayout {
  constructor() {
    super(2, 0, 16)
  }

  expire(head: Slot, untilMs: number): number {
    const newest = this.newestItem(head)
    let count = 0
    let item = this.firstItem
    for (; item < newest && head.view.getFloat64(head.start + item + HIDDEN_AT, true) <= untilMs; count++) {
      item = this.itemAfter(head, item)
    }
    if (count > 0) this.cut(head, this.firstItem, item, count)
    return count
  }

  protected touch(): void {
    // Each row keeps its own time.
  }

  protected hideNewest(head: Slot, nowMs: number): number {
    head.edit(head.length)
    const newest = head.start + this.newestItem(head)
    head.view.setFloat64(newest + HIDDEN_AT, nowMs, true)
    return head.view.getFloat64(newest + SEQUENCE, true) + 1
  }

  protected writeStamp(head: Slot, item: number, sequence: number, hiddenAtMs: number): void {
    head.view.setFloat64(head.start + item + SEQUENCE, sequence, true)
    head.view.setFloat64(head.start + item + HIDDEN_AT, hiddenAtMs, true)
  }

  protected readStamp({ view, start }: Slot, item: number): Omit<StampedEntry, 'entry'> {
    return {
      sequence: view.getFloat64(start + item + SEQUENCE, true),
      hiddenAtMs: view.getFloat64(start + item + HIDDEN_AT, true),
    }
  }
}
