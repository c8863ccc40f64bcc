// V8 settings for a process that is upsink's own. The library leaves its host's alone.

import { getHeapStatistics, setFlagsFromString } from 'node:v8'
import { runInNewContext } from 'node:vm'

const MIB = 2 ** 20
/** The process is meant to stay within 200 MiB beyond its budget. */
const WATCHFUL_FROM_BYTES = 130 * MIB
const MOST_GARBAGE_BYTES = 16 * MIB
const WATCH_EVERY_MS = 40
/** While buffers hardly come or go, as in an idle service. */
const CALM_WATCH_EVERY_MS = 400

/** Call it once the modules are loaded, since a changed flag voids V8's code cache. */
export function tuneProcess(budgetBytes: number): void {
  // A message passes through many small functions, and V8 stops inlining them long before that stops paying.
  setFlagsFromString('--max-inlined-bytecode-size-cumulative=3000')
  collectBuffersPast(budgetBytes + WATCHFUL_FROM_BYTES)
}

/** V8 lets 64 MiB of dead buffers pile up before it looks for them, which a full process has no room for. */
function collectBuffersPast(residentBytes: number): void {
  let collect: (() => void) | undefined
  let leastBytes = Number.POSITIVE_INFINITY
  let [lastBytes, calmWatches] = [0, 0]
  const watch = (): void => {
    const bufferBytes = getHeapStatistics().external_memory
    calmWatches = Math.abs(bufferBytes - lastBytes) < MIB / 4 ? calmWatches + 1 : 0
    lastBytes = bufferBytes
    setTimeout(watch, calmWatches * WATCH_EVERY_MS > CALM_WATCH_EVERY_MS ? CALM_WATCH_EVERY_MS : WATCH_EVERY_MS).unref()
    leastBytes = Math.min(leastBytes, bufferBytes)
    if (bufferBytes < leastBytes + MOST_GARBAGE_BYTES || process.memoryUsage.rss() < residentBytes) return
    if (!collect) setFlagsFromString('--expose-gc')
    collect ??= runInNewContext('gc') as () => void
    collect()
    leastBytes = Number.POSITIVE_INFINITY
  }
  watch()
}
