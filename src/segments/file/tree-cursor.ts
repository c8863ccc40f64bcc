import { viewOf } from '../../support/bytes.ts'
import type { Page } from '../cache/page-cache.ts'
import type { Allowance, Cursor } from '../run.ts'
import type { Place } from '../version.ts'
import { entryCount, entryStart, heightOf, searchNode } from './format.ts'

const NOWHERE = viewOf(Buffer.alloc(0))

/** One B-tree of a segment. The pages that it gives are pinned. */
export interface Tree {
  readonly hasDistinctKeys: boolean
  /** Undefined if the tree is empty. */
  root(allowance: Allowance): Page | undefined
  child(parent: DataView, index: number, allowance: Allowance): Page
}

/** Keeps the nodes from the root to its block pinned. */
export class TreeCursor implements Cursor {
  view = NOWHERE
  at = 0
  end = 0
  readonly hasDistinctKeys: boolean
  readonly #tree: Tree
  readonly #allowance: Allowance
  readonly #onClose: () => void
  readonly #path: Page[] = []
  /** Where the cursor stands in each node of the path above the last. */
  readonly #indexes: number[] = []
  #index = 0
  #hasStarted = false

  constructor(tree: Tree, allowance: Allowance, onClose: () => void) {
    this.hasDistinctKeys = tree.hasDistinctKeys
    this.#tree = tree
    this.#allowance = allowance
    this.#onClose = onClose
  }

  seek(place: Place): boolean {
    if (!this.#hasStarted) {
      this.#hasStarted = true
      const root = this.#tree.root(this.#allowance)
      if (root) this.#enter(root)
    }
    while (this.#path.length > 0) {
      this.#index = searchNode(this.view, place, this.#index)
      if (this.#arrive()) return true
    }
    return false
  }

  next(): boolean {
    this.#index++
    while (this.#path.length > 0) if (this.#arrive()) return true
    return false
  }

  close(): void {
    for (const page of this.#path.splice(0)) page.unpin()
    this.#onClose()
  }

  /** Stands on the version at the index if there is one, and otherwise takes one step up or down towards the next. */
  #arrive(): boolean {
    const { view } = this
    const index = this.#index
    if (index >= entryCount(view)) this.#leave()
    else if (heightOf(view) > 0) this.#enter(this.#tree.child(view, index, this.#allowance))
    else {
      this.at = entryStart(view, index)
      this.end = entryStart(view, index + 1)
      return true
    }
    return false
  }

  #enter(page: Page): void {
    this.#path.push(page)
    this.#indexes.push(this.#index)
    this.view = page.view
    this.#index = 0
  }

  #leave(): void {
    this.#path.pop()?.unpin()
    this.view = this.#path.at(-1)?.view ?? NOWHERE
    this.#index = (this.#indexes.pop() as number) + 1
  }
}
