// From a rebuild until its fills are through, a shard keeps its part of the left rows, so that they move with it.
//
//   key:    the space | the old state's key, encoded
//   value:  row as JSON

import { type NetChange, writeNetChange } from '../../changelog/net-changes.ts'
import { Scratch, type SpoolFile } from '../../outbox/spool.ts'
import type { Shard } from '../../state/shard.ts'
import type { Slot } from '../../state/slot.ts'
import { keyIn, Space, wholeSpace } from '../../state/spaces.ts'
import { sliceOf } from '../../support/bytes.ts'

const SPOOL_MEMORY_BYTES = 2 ** 20

export function storeLeftRow(slot: Slot, { key, previous }: NetChange): void {
  slot.set(keyIn(Space.leftRow, key), previous)
}

/** As deletes. */
export async function spoolLeftRows(shard: Shard, dir: string): Promise<SpoolFile> {
  const writer = await new Scratch(dir, SPOOL_MEMORY_BYTES, new AbortController().signal).create()
  const slot = shard.slot()
  const add = (): void => {
    const row = sliceOf(slot.view, slot.start, slot.start + slot.length)
    writeNetChange(writer.out, slot.key.written().subarray(1), row, undefined)
  }
  try {
    for await (const _ of shard.visit(wholeSpace(Space.leftRow), slot, add)) if (writer.isFull) await writer.endFrame()
  } catch (error) {
    await writer.close()
    throw error
  }
  return writer.finish()
}

export async function dropLeftRows(shard: Shard): Promise<void> {
  const slot = shard.slot()
  for await (const _ of shard.visit(wholeSpace(Space.leftRow), slot, () => slot.remove()));
}
