import type { SegmentWriter } from './file/segment-writer.ts'
import { Merge } from './merge.ts'
import type { Run } from './run.ts'

/** Gives the writer every version of the runs, which go from the newest to the oldest. */
export async function copyRuns(runs: readonly Run[], writer: SegmentWriter, signal?: AbortSignal): Promise<void> {
  const merge = Merge.ofAllVersions(runs)
  try {
    merge.start(Buffer.alloc(0))
    while (copyUntilFull(merge, writer)) {
      await writer.drain()
      signal?.throwIfAborted()
    }
  } finally {
    merge.close()
  }
}

/** Gives whether more is left. */
function copyUntilFull(merge: Merge, writer: SegmentWriter): boolean {
  for (let cursor = merge.current; cursor; cursor = merge.current) {
    if (writer.isFull) return true
    writer.add(cursor.view, cursor.at, cursor.end)
    merge.nextVersion()
  }
  return false
}
