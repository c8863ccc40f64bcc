// A segment file, version 1. It is written once and never changed. Numbers are little-endian.
//
//   file:    "upsinkS" | u8 version | node... | footer
//   footer:  link to the root of `latest` | link to the root of `earlier` | u32 CRC-32 of those two links
//   link:    f64 the node's offset | u32 its length, or 0 for an empty tree | u32 its CRC-32
//   node:    u32 count | u16 height | u16 prefix length | prefix | u32 head of each entry
//            | u32 start of each entry, and then the end of the last | filter | entry...
//
// The file holds versions, as version.ts has them, in two B-trees. `latest` has the newest version of each key and
// `earlier` all others, so that history costs a read of the present nothing. Nodes of both lie mixed, children first.
//
// A node of height 0 is a block, and its entries are versions. A higher node has an entry for each child: the child's last
// version, with a link in place of its row. A root is never a block. Starts count from the start of the node.
// The prefix is all that the node's keys begin with. A head is a key's next four bytes, filled up with zeros, as a
// big-endian number would read them, so a search seldom has to look at an entry.
//
// Only nodes of height 1 have a filter: a Bloom filter, in 32-byte lines, of the keys in their blocks. `hashBytes` of a key,
// h, picks its line: (h >>> 1) modulo the number of lines. Then, five times, h becomes `mixHash(h, FILTER_SALT)` and its top
// byte numbers a bit of that line, the lowest bit of the first byte being 0.
//
// Each node's checksum is in its parent, and the footer's is also in the manifest. So a sound node in the wrong place, or
// a sound file under the wrong name, is found out too.

import { type ByteWriter, hashBytes, mixHash } from '../../support/bytes.ts'
import { keyEndAt, type Place, VERSION_HEADER_BYTES } from '../version.ts'

const VERSION = 1
export const FILE_HEADER = Buffer.from(`upsinkS${String.fromCharCode(VERSION)}`, 'latin1')
export const LINK_BYTES = 16
export const FOOTER_BYTES = 2 * LINK_BYTES + 4
const NODE_HEADER_BYTES = 8

const FILTER_SALT = 0x5bd1e995
const FILTER_LINE_BYTES = 32
const FILTER_PROBES = 5
/** About one absent key in a hundred gets through. */
const FILTER_BITS_PER_KEY = 10

export function writeLink(out: ByteWriter, offset: number, lengthBytes: number, checksum: number): void {
  const at = out.reserve(LINK_BYTES)
  out.view.setFloat64(at, offset, true)
  out.view.setUint32(at + 8, lengthBytes, true)
  out.view.setUint32(at + 12, checksum, true)
}

export function linkedOffset(view: DataView, linkAt: number): number {
  return view.getFloat64(linkAt, true)
}

export function linkedLength(view: DataView, linkAt: number): number {
  return view.getUint32(linkAt + 8, true)
}

export function linkedChecksum(view: DataView, linkAt: number): number {
  return view.getUint32(linkAt + 12, true)
}

export function entryCount(node: DataView): number {
  return node.getUint32(0, true)
}

export function heightOf(node: DataView): number {
  return node.getUint16(4, true)
}

/** Also where the entry before it ends. */
export function entryStart(node: DataView, index: number): number {
  return node.getUint32(headsAt(node) + 4 * (entryCount(node) + index), true)
}

function prefixLength(node: DataView): number {
  return node.getUint16(6, true)
}

function headsAt(node: DataView): number {
  return NODE_HEADER_BYTES + prefixLength(node)
}

function headOf(view: DataView, start: number, keyEnd: number): number {
  if (start + 4 <= keyEnd) return view.getUint32(start)
  let head = 0
  for (let at = start; at < keyEnd; at++) head |= view.getUint8(at) << (24 - 8 * (at - start))
  return head >>> 0
}

export function childLinkAt(node: DataView, index: number): number {
  return entryStart(node, index + 1) - LINK_BYTES
}

/** The first entry from `from` on that is not before the place, or the count. */
export function searchNode(node: DataView, place: Place, from: number): number {
  const count = entryCount(node)
  const keyEnd = keyEndAt(place.view, 0)
  const heads = headsAt(node)
  let keyAt = VERSION_HEADER_BYTES
  for (let at = NODE_HEADER_BYTES; at < heads; at++, keyAt++) {
    const difference = keyAt < keyEnd ? place.view.getUint8(keyAt) - node.getUint8(at) : -1
    if (difference !== 0) return difference < 0 ? from : count
  }
  const wanted = headOf(place.view, keyAt, keyEnd)
  let low = from
  for (let high = count; low < high; ) {
    const middle = (low + high) >>> 1
    const head = node.getUint32(heads + 4 * middle, true)
    if (head < wanted || (head === wanted && place.isAfter(node, entryStart(node, middle)))) low = middle + 1
    else high = middle
  }
  return low
}

/** What a node takes beside its prefix, its filter and its entries. */
export function nodeOverheadBytes(count: number): number {
  return NODE_HEADER_BYTES + 8 * count + 4
}

/** `starts` count from the start of `entries`. */
export function writeNode(
  out: ByteWriter,
  height: number,
  entries: ByteWriter,
  starts: readonly number[],
  keyHashes: readonly number[],
): void {
  const { view } = entries
  const headAt = VERSION_HEADER_BYTES + sharedKeyBytes(view, 0, starts[starts.length - 1])
  const prefixBytes = headAt - VERSION_HEADER_BYTES
  const lineCount = Math.ceil((keyHashes.length * FILTER_BITS_PER_KEY) / (8 * FILTER_LINE_BYTES))
  const entriesAt = nodeOverheadBytes(starts.length) + prefixBytes + lineCount * FILTER_LINE_BYTES
  out.int32(starts.length)
  out.int32(height | (prefixBytes << 16))
  out.range(view, VERSION_HEADER_BYTES, headAt)
  for (const start of starts) out.int32(headOf(view, start + headAt, keyEndAt(view, start)))
  for (const start of starts) out.int32(entriesAt + start)
  out.int32(entriesAt + entries.length)
  if (lineCount > 0) writeFilter(out, lineCount, keyHashes)
  out.buffer(entries.written())
}

function sharedKeyBytes(view: DataView, aAt: number, bAt: number): number {
  const end = Math.min(keyEndAt(view, aAt) - aAt, keyEndAt(view, bAt) - bAt)
  let i = VERSION_HEADER_BYTES
  while (i < end && view.getUint8(aAt + i) === view.getUint8(bAt + i)) i++
  return i - VERSION_HEADER_BYTES
}

function writeFilter(out: ByteWriter, lineCount: number, keyHashes: readonly number[]): void {
  const filterAt = out.reserve(lineCount * FILTER_LINE_BYTES)
  const { bytes } = out
  bytes.fill(0, filterAt, out.length)
  for (let hash of keyHashes) {
    const lineAt = filterAt + ((hash >>> 1) % lineCount) * FILTER_LINE_BYTES
    for (let probe = 0; probe < FILTER_PROBES; probe++) {
      hash = mixHash(hash, FILTER_SALT)
      bytes[lineAt + (hash >>> 27)] |= 1 << ((hash >>> 24) & 7)
    }
  }
}

export function keyHashAt(view: DataView, at: number): number {
  return hashBytes(view, at + VERSION_HEADER_BYTES, keyEndAt(view, at))
}

/** False only if the blocks under this node of height 1 lack the place's key. */
export function mayHoldKey(node: DataView, place: Place): boolean {
  const filterAt = nodeOverheadBytes(entryCount(node)) + prefixLength(node)
  const lineCount = ((entryStart(node, 0) - filterAt) / FILTER_LINE_BYTES) | 0
  let hash = keyHashAt(place.view, 0)
  const lineAt = filterAt + ((hash >>> 1) % lineCount) * FILTER_LINE_BYTES
  for (let probe = 0; probe < FILTER_PROBES; probe++) {
    hash = mixHash(hash, FILTER_SALT)
    if ((node.getUint8(lineAt + (hash >>> 27)) & (1 << ((hash >>> 24) & 7))) === 0) return false
  }
  return true
}
