import { type Document, isMap, isScalar, type Pair } from 'yaml'

function pairsOf(node: unknown): Pair[] {
  return isMap(node) ? node.items : []
}

function pairNamed(node: unknown, name: string): Pair | undefined {
  return pairsOf(node).find(({ key }) => isScalar(key) && key.value === name)
}

/**
 * Hazelcast's YAML puts a map's options under `map` and its name, which is `default` unless it has one. Such a block may be
 * pasted in place of `maps`, or into a sink. The document is changed, so that its problems keep their lines.
 */
export function adoptHazelcastLayout({ contents }: Document): void {
  const key = pairNamed(contents, 'map')?.key
  if (isScalar(key) && !pairNamed(contents, 'maps')) key.value = 'maps'
  for (const sink of pairsOf(pairNamed(contents, 'sinks')?.value)) {
    const map = pairNamed(sink.value, 'map')
    const named = pairNamed(map?.value, 'default')
    if (map && named && pairsOf(map.value).length === 1) map.value = named.value
  }
}
