// A patch builds a value from an older one. It is a run of steps, each starting with a varint:
//
//   2 * length | that many bytes          new bytes
//   2 * length + 1 | varint start         bytes of the older value

import { ByteWriter, equalBytes, hashBytes, VarintReader, viewOf } from '../../support/bytes.ts'

/** The shortest run that is sought in the older value. */
const BLOCK_BYTES = 24

/** Gives where each whole block starts, by its hash. */
function blocksOf(view: DataView): Map<number, number> {
  const blocks = new Map<number, number>()
  for (let at = 0; at + BLOCK_BYTES <= view.byteLength; at += BLOCK_BYTES)
    blocks.set(hashBytes(view, at, at + BLOCK_BYTES), at)
  return blocks
}

function writeNew(out: ByteWriter, view: DataView, start: number, end: number): void {
  if (end === start) return
  out.varint(2 * (end - start))
  out.range(view, start, end)
}

function writeCopy(out: ByteWriter, start: number, length: number): void {
  out.varint(2 * length + 1)
  out.varint(start)
}

/** Its size follows from what differs, wherever that is. Gives up, with undefined, once it would pass `mostBytes`. */
export function makePatch(older: Buffer, newer: Buffer, mostBytes: number): Buffer | undefined {
  const [from, to] = [viewOf(older), viewOf(newer)]
  const blocks = blocksOf(from)
  const out = new ByteWriter()
  let done = 0
  /** How far the last run that was found lies from its old place. Rows resemble each other, so that place comes first. */
  let shift = 0
  const isRunAt = (source: number, at: number): boolean =>
    source + BLOCK_BYTES <= older.length && equalBytes(from, source, to, at, BLOCK_BYTES)
  for (let at = 0; at + BLOCK_BYTES <= newer.length; ) {
    if (out.length + at - done > mostBytes) return undefined
    let source = isRunAt(at + shift, at) ? at + shift : blocks.get(hashBytes(to, at, at + BLOCK_BYTES))
    if (source === undefined || !isRunAt(source, at)) {
      at++
      continue
    }
    for (; at > done && source > 0 && older[source - 1] === newer[at - 1]; at--) source--
    let length = BLOCK_BYTES
    while (at + length < newer.length && older[source + length] === newer[at + length]) length++
    writeNew(out, to, done, at)
    writeCopy(out, source, length)
    shift = source - at
    at += length
    done = at
  }
  writeNew(out, to, done, newer.length)
  return out.length > mostBytes ? undefined : out.written()
}

/** Keeps a value of this length, and adds to it. */
export function appendingPatch(keptBytes: number, added: Buffer): Buffer {
  const out = new ByteWriter(added.length + 32)
  writeCopy(out, 0, keptBytes)
  writeNew(out, viewOf(added), 0, added.length)
  return out.written()
}

/** Undefined if the patch reaches past the value, and so was made for another. */
export function applyPatch(older: Buffer, patch: Buffer): Buffer | undefined {
  const runs: Buffer[] = []
  for (const steps = new VarintReader(viewOf(patch), 0); steps.at < patch.length; ) {
    const step = steps.next()
    const length = Math.floor(step / 2)
    if (step % 2 === 0) {
      runs.push(patch.subarray(steps.at, steps.at + length))
      steps.at += length
      continue
    }
    const start = steps.next()
    if (start + length > older.length) return undefined
    runs.push(older.subarray(start, start + length))
  }
  return Buffer.concat(runs)
}
