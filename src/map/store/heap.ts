export interface Placed {
  /** The heap's own note of where the item is. */
  place: number
}

/** A binary heap whose items know their place, so that any of them can be moved or removed. */
export class Heap<Item extends Placed> {
  readonly #items: Item[] = []
  readonly #isBefore: (a: Item, b: Item) => boolean

  constructor(isBefore: (a: Item, b: Item) => boolean) {
    this.#isBefore = isBefore
  }

  get size(): number {
    return this.#items.length
  }

  get first(): Item | undefined {
    return this.#items[0]
  }

  add(item: Item): void {
    this.#put(item, this.#items.length)
    this.reorder(item)
  }

  remove(item: Item): void {
    const last = this.#items.pop() as Item
    if (last === item) return
    this.#put(last, item.place)
    this.reorder(last)
  }

  /** Call it after a change to what the item is ordered by. */
  reorder(item: Item): void {
    const items = this.#items
    let { place } = item
    for (; place > 0 && this.#isBefore(item, items[(place - 1) >> 1]); place = (place - 1) >> 1) {
      this.#put(items[(place - 1) >> 1], place)
    }
    for (let child = 2 * place + 1; child < items.length; place = child, child = 2 * place + 1) {
      if (child + 1 < items.length && this.#isBefore(items[child + 1], items[child])) child++
      if (!this.#isBefore(items[child], item)) break
      this.#put(items[child], place)
    }
    this.#put(item, place)
  }

  clear(): void {
    this.#items.length = 0
  }

  #put(item: Item, place: number): void {
    this.#items[place] = item
    item.place = place
  }
}
