import { setFlagsFromString } from 'node:v8'

/**
 * A message passes through many small functions, and V8 stops inlining them long before that stops paying. The library
 * leaves its host's flags alone. Call it once the modules are loaded, since a changed flag voids V8's code cache.
 */
export function tuneForThroughput(): void {
  setFlagsFromString('--max-inlined-bytecode-size-cumulative=3000')
}
