import { setMaxListeners } from 'node:events'

/** Gives each stream's items as they come, and asks a stream for more only once its last item has been taken. */
export async function* interleave<Item>(
  open: (signal: AbortSignal) => readonly AsyncIterable<Item>[],
  signal: AbortSignal,
): AsyncGenerator<Item> {
  const leaving = new AbortController()
  setMaxListeners(0, leaving.signal)
  const leave = (): void => leaving.abort(signal.reason)
  signal.throwIfAborted()
  signal.addEventListener('abort', leave)
  const iterators = open(leaving.signal).map((stream) => stream[Symbol.asyncIterator]())
  // Racing the promises instead would pile reactions up on a quiet stream's.
  const arrived: { iterator: AsyncIterator<Item>; next: Promise<IteratorResult<Item>> }[] = []
  let wake = (): void => undefined
  const ask = (iterator: AsyncIterator<Item>): void => {
    const next = iterator.next()
    const arrive = (): void => {
      arrived.push({ iterator, next })
      wake()
    }
    next.then(arrive, arrive)
  }
  try {
    iterators.forEach(ask)
    for (let openCount = iterators.length; openCount > 0; ) {
      if (arrived.length === 0) await new Promise<void>((resolve) => (wake = resolve))
      const [{ iterator, next }] = arrived.splice(0, 1)
      const { done, value } = await next
      if (done) openCount--
      else {
        yield value
        ask(iterator)
      }
    }
  } finally {
    signal.removeEventListener('abort', leave)
    leaving.abort()
    await Promise.allSettled(iterators.map((iterator) => iterator.return?.()))
  }
}
