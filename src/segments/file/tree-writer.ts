import { ByteWriter } from '../../support/bytes.ts'
import { crc32 } from '../../support/checksums.ts'
import { keyEndAt } from '../version.ts'
import { keyHashAt, LINK_BYTES, nodeOverheadBytes, writeLink, writeNode } from './format.ts'

/**
 * When a node is full, by its height. A point read that misses the cache reads and checks a whole node, so the many low
 * ones are small; the few high ones stay cached, and are large so that the tree is shallow. Long entries exceed these.
 */
const FULL_BYTES = [2000, 4000, 32_000]
const NO_KEYS: readonly number[] = []

/** The end of a file that is being written. */
export class FileTail extends ByteWriter {
  /** Where in the file this starts. */
  offset = 0
}

interface OpenNode {
  readonly entries: ByteWriter
  starts: number[]
}

/** Builds a B-tree from its versions in order, holding one unfinished node of each height. */
export class TreeWriter {
  readonly #out: FileTail
  readonly #nodes: OpenNode[] = []
  /** Of the keys in the blocks under the open node of height 1, and in the open block. */
  #keyHashes: number[] = []

  constructor(out: FileTail) {
    this.#out = out
  }

  add(view: DataView, at: number, end: number): void {
    this.#startEntry(0, end - at).range(view, at, end)
    this.#keyHashes.push(keyHashAt(view, at))
  }

  /** Writes the unfinished nodes, and appends the link to the root to `links`. */
  finish(links: ByteWriter): void {
    if (this.#nodes.length === 0) {
      writeLink(links, 0, 0, 0)
      return
    }
    let height = 0
    do this.#closeNode(height++)
    while (height < this.#nodes.length - 1)
    this.#writeNode(height, links)
  }

  #startEntry(height: number, entryBytes: number): ByteWriter {
    this.#nodes[height] ??= { entries: new ByteWriter(FULL_BYTES[0]), starts: [] }
    const node = this.#nodes[height]
    const count = node.starts.length
    const fullBytes = FULL_BYTES[Math.min(height, FULL_BYTES.length - 1)]
    // With fewer than two children to a node, long keys would make the tree grow upwards without end.
    const mayClose = count >= (height === 0 ? 1 : 2)
    if (mayClose && nodeOverheadBytes(count + 1) + node.entries.length + entryBytes > fullBytes) this.#closeNode(height)
    node.starts.push(node.entries.length)
    return node.entries
  }

  #closeNode(height: number): void {
    const { entries, starts } = this.#nodes[height]
    const lastAt = starts[starts.length - 1]
    const keyEnd = keyEndAt(entries.view, lastAt)
    const parent = this.#startEntry(height + 1, keyEnd - lastAt + LINK_BYTES)
    parent.range(entries.view, lastAt, keyEnd)
    this.#writeNode(height, parent)
  }

  #writeNode(height: number, links: ByteWriter): void {
    const out = this.#out
    const node = this.#nodes[height]
    const start = out.length
    const keyHashes = height === 1 ? this.#takeKeyHashes() : NO_KEYS
    writeNode(out, height, node.entries, node.starts, keyHashes)
    writeLink(links, out.offset + start, out.length - start, crc32(out.bytes.subarray(start, out.length)))
    node.entries.length = 0
    node.starts = []
  }

  /** Leaves those of the open block, which will belong to the next node. */
  #takeKeyHashes(): number[] {
    const taken = this.#keyHashes
    this.#keyHashes = taken.splice(taken.length - this.#nodes[0].starts.length)
    return taken
  }
}
