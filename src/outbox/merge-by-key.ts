import type { NetChange } from '../changelog/net-changes.ts'
import { hashBytes } from '../support/bytes.ts'
import { ChangeMerger, type ChangePage, isVoid } from './change-merger.ts'
import type { Scratch, SpoolFile, SpoolWriter } from './spool.ts'

const PART_BITS = 4
const PARTS = 2 ** PART_BITS
/** Keys that share this many bits of their hash are merged in memory, whatever that takes. */
const MOST_BITS = 28
const CHANGES_AT_ONCE = 4096

/**
 * Merges any number of changes by key in bounded memory. What does not fit is spilled into parts by the key's hash,
 * and each part is merged in the same way. The changes of a step are valid until the next step.
 */
export async function* mergeByKey(
  pages: AsyncIterable<ChangePage>,
  scratch: Scratch,
  merger = new ChangeMerger(),
  bitsUsed = 0,
): AsyncIterable<NetChange[]> {
  const parts: SpoolWriter[] = []
  const spill = async (): Promise<void> => {
    while (parts.length < PARTS) parts.push(await scratch.create())
    const partOf = Uint8Array.from({ length: merger.size }, (_, index) => {
      const { view, keyStart, keyEnd } = merger.at(index)
      return (hashBytes(view, keyStart, keyEnd) << bitsUsed) >>> (32 - PART_BITS)
    })
    for (const [part, writer] of parts.entries()) {
      for (let index = partOf.indexOf(part); index >= 0; index = partOf.indexOf(part, index + 1)) {
        writer.add(merger.at(index))
        if (writer.isFull) await writer.endFrame()
      }
      if (writer.out.length > 0) await writer.endFrame()
    }
    merger.clear()
  }

  merger.clear()
  for await (const page of pages) {
    scratch.signal.throwIfAborted()
    if (merger.bytes > scratch.memoryBytes / 2 && merger.size > PARTS && bitsUsed < MOST_BITS) await spill()
    merger.add(page)
  }
  if (parts.length === 0) {
    for (let start = 0; start < merger.size; start += CHANGES_AT_ONCE) {
      const length = Math.min(CHANGES_AT_ONCE, merger.size - start)
      yield Array.from({ length }, (_, index) => merger.at(start + index)).filter((change) => !isVoid(change))
    }
    return
  }
  await spill()
  const spools: SpoolFile[] = []
  for (const writer of parts) spools.push(await writer.finish())
  for (const spool of spools) {
    yield* mergeByKey(scratch.read(spool), scratch, merger, bitsUsed + PART_BITS)
    await scratch.remove(spool.id)
  }
}

export async function* concat<T>(...streams: AsyncIterable<T>[]): AsyncIterable<T> {
  for (const stream of streams) yield* stream
}
