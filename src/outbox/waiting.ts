import type { Observable } from 'rxjs'

/** Rejects once the signal aborts, whatever the work then does. */
export function abortable<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason)
    if (signal.aborted) abort()
    else signal.addEventListener('abort', abort, { once: true })
    work.then(resolve, reject).finally(() => signal.removeEventListener('abort', abort))
  })
}

/** Tests the condition now and at each event. Rejects with what it throws, or once the signal aborts. */
export async function until(events$: Observable<unknown>, isMet: () => boolean, signal: AbortSignal): Promise<void> {
  while (!isMet()) {
    let wake = (): void => {}
    const subscription = events$.subscribe(() => wake())
    await abortable(new Promise<void>((resolve) => (wake = resolve)), signal).finally(() => subscription.unsubscribe())
  }
}

/** Waits for the first of several things, and calls the others off. */
export async function firstOf(
  signal: AbortSignal,
  ...waits: ((signal: AbortSignal) => Promise<void>)[]
): Promise<void> {
  const over = new AbortController()
  await abortable(Promise.race(waits.map((wait) => wait(over.signal))), signal).finally(() => over.abort())
}
