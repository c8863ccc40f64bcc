import type { Message } from '../changelog/message.ts'
import type { Source } from './source.ts'

/** A finite source's messages from its start, for a reader that keeps no state. It closes the source. */
export async function* readSource(source: Source, signal?: AbortSignal): AsyncGenerator<readonly Message[]> {
  const over = new AbortController()
  try {
    const start = { stateId: 'none', positions: {}, isRebuilt: false }
    await source.open(start, signal ? AbortSignal.any([signal, over.signal]) : over.signal)
    for (let batch = await source.next(); batch; batch = await source.next()) yield batch.messages
  } finally {
    over.abort()
    await source.close()
  }
}
