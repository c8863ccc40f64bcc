const INDEX_BITS = 20
const PREFIX_BYTES = 4

/** Where an item's key lies. */
export interface KeyPlaces<Item> {
  view(item: Item): DataView
  start(item: Item): number
  length(item: Item): number
}

/**
 * Sorts by the first bytes in which the keys differ, for callers to whom order is only a gain in speed. That takes a
 * native sort of numbers, where a whole order would take a call for each comparison.
 */
export function roughlySorted<Item>(items: readonly Item[], keys: KeyPlaces<Item>): readonly Item[] {
  if (items.length < 2 || items.length > 2 ** INDEX_BITS) return items
  const skipped = sharedPrefixLength(items, keys)
  const ranks = new Float64Array(items.length)
  for (let i = 0; i < items.length; i++) {
    const view = keys.view(items[i])
    const start = keys.start(items[i])
    const length = keys.length(items[i])
    let prefix = 0
    for (let j = skipped; j < skipped + PREFIX_BYTES; j++)
      prefix = prefix * 256 + (j < length ? view.getUint8(start + j) : 0)
    ranks[i] = prefix * 2 ** INDEX_BITS + i
  }
  ranks.sort()
  return items.map((_, i) => items[ranks[i] & ((1 << INDEX_BITS) - 1)])
}

function sharedPrefixLength<Item>(items: readonly Item[], keys: KeyPlaces<Item>): number {
  const first = keys.view(items[0])
  const firstStart = keys.start(items[0])
  let shared = keys.length(items[0])
  for (let i = 1; i < items.length && shared > 0; i++) {
    const view = keys.view(items[i])
    const start = keys.start(items[i])
    const most = Math.min(shared, keys.length(items[i]))
    shared = 0
    while (shared < most && view.getUint8(start + shared) === first.getUint8(firstStart + shared)) shared++
  }
  return shared
}
