import type { FrozenTable } from '../outbox/host.ts'
import type { Segment } from './file/segment.ts'
import type { SegmentWriter } from './file/segment-writer.ts'
import type { Gap } from './manifest.ts'
import { Merge } from './merge.ts'
import type { Shelf } from './shelf.ts'
import { Place } from './version.ts'

/** The table as the state has it, and the time that its rows are to have. */
export interface Image {
  readonly table: FrozenTable
  readonly timeMs: number
  readonly signal: AbortSignal
}

/** Puts the image in place of all segments. History starts at its time. */
export async function startWith(image: Image, shelf: Shelf): Promise<boolean> {
  const { table, timeMs } = image
  const added = await writeImage(image, [], shelf)
  await shelf.startFrom(added, table.sequence, timeMs)
  return true
}

/**
 * Puts the image in place of the first damaged segment and of all later ones, which say only what changed since it. The
 * earlier ones keep their history. False if a compaction came in between, so that nothing has changed.
 */
export async function mendWith(image: Image, shelf: Shelf): Promise<boolean> {
  const { table, timeMs } = image
  const { segments, coverage } = shelf
  const first = segments.findIndex(({ damage }) => damage)
  if (first < 0) return false
  if (first === 0) return startWith(image, shelf)
  const [kept, removed] = [segments.slice(0, first), segments.slice(first)]
  const added = await writeImage(image, kept, shelf)
  const gaps = withGap(coverage.gaps ?? [], removed[0].fromMs, timeMs)
  return shelf.change({ added, removed, sequence: table.sequence, floorMs: timeMs, gaps })
}

/** The new gap takes in those that it touches. */
function withGap(gaps: readonly Gap[], fromMs: number, untilMs: number): Gap[] {
  const apart = gaps.filter((gap) => gap.untilMs < fromMs)
  return [...apart, { fromMs: Math.min(fromMs, gaps[apart.length]?.fromMs ?? fromMs), untilMs }]
}

function writeImage(image: Image, kept: readonly Segment[], shelf: Shelf): Promise<Segment | undefined> {
  // From here on its cursors keep the files, whatever compaction does.
  const old = Merge.at(Number.POSITIVE_INFINITY, kept.toReversed(), { bytes: 0 })
  const pruning = { horizonMs: image.timeMs, isOldest: kept.length === 0 }
  return shelf.write(pruning, (writer) => copyImage(image, old, writer)).finally(() => old.close())
}

/** Gives the writer each row of the image, and a delete for each other key that the older segments have. */
async function copyImage({ table, timeMs, signal }: Image, old: Merge, writer: SegmentWriter): Promise<void> {
  const [version, deletion] = [new Place(), new Place()]
  const drain = (): Promise<void> => writer.drain().then(() => signal.throwIfAborted())
  const deleteBefore = async (end: Place | undefined): Promise<void> => {
    for (let cursor = old.current; cursor && (!end || end.isAfter(cursor.view, cursor.at)); cursor = old.current) {
      writer.add(deletion.setFrom(cursor.view, cursor.at, timeMs).view, 0, deletion.length)
      old.nextKey()
      if (writer.isFull) await drain()
    }
  }
  old.start(Buffer.alloc(0))
  for await (const page of table.pages()) {
    for (const { key, row } of page) {
      version.set(key, timeMs).buffer(row)
      if (old.current) await deleteBefore(version)
      if (old.current && version.hasKeyOf(old.current.view, old.current.at)) old.nextKey()
      writer.add(version.view, 0, version.length)
    }
    if (writer.isFull) await drain()
  }
  await deleteBefore(undefined)
}
