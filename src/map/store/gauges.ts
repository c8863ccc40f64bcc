import { getHeapStatistics } from 'node:v8'
import type { HeldValues } from './held-values.ts'
import { nativeBytesOfProcess } from './native-memory.ts'
import type { SizeLimit } from './settings.ts'

const MIB = 2 ** 20

/** A limit on memory. */
export interface Gauge {
  /** Whether reading it costs too much for every write. */
  readonly isSlow: boolean
  /** Reads it, and gives a test of whether the map is still over it as entries go. */
  read(): () => boolean
}

/** Undefined for a limit on the number of entries. */
export function gaugeOf({ policy, size }: SizeLimit, values: HeldValues, nativeLimitBytes: number): Gauge | undefined {
  const wholeBytes = policy.includes('NATIVE') ? nativeLimitBytes : getHeapStatistics().heap_size_limit
  const limitBytes = policy.endsWith('PERCENTAGE') ? (wholeBytes * size) / 100 : size * MIB
  const cheap = (isOver: () => boolean): Gauge => ({ isSlow: false, read: () => isOver })
  if (policy.startsWith('USED_HEAP')) return cheap(() => values.heapBytes > limitBytes)
  if (policy.startsWith('USED_NATIVE')) return cheap(() => (values.native?.liveBytes ?? 0) > limitBytes)
  if (policy.startsWith('FREE_NATIVE')) return cheap(() => wholeBytes - nativeBytesOfProcess() < limitBytes)
  return policy.startsWith('FREE_HEAP') ? freeHeapGauge(wholeBytes - limitBytes, values) : undefined
}

/** What was evicted shows as free only after a collection. Until then it is credited, or each check would evict again. */
function freeHeapGauge(mostUsedBytes: number, values: HeldValues): Gauge {
  let lastUsedBytes = 0
  let creditBytes = 0
  return {
    isSlow: true,
    read() {
      const usedBytes = getHeapStatistics().used_heap_size
      creditBytes = Math.max(0, creditBytes - Math.max(0, lastUsedBytes - usedBytes))
      lastUsedBytes = usedBytes
      let heldBytes = values.heapBytes
      return () => {
        creditBytes += heldBytes - values.heapBytes
        heldBytes = values.heapBytes
        return usedBytes - creditBytes > mostUsedBytes
      }
    },
  }
}
