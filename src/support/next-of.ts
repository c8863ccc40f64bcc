import { firstValueFrom, fromEvent, mergeMap, mergeWith, type Observable, throwError } from 'rxjs'

/** The next value. It rejects with the signal's reason once that aborts, and leaves no listener behind. */
export async function nextOf<T>(values$: Observable<T>, signal: AbortSignal): Promise<T> {
  signal.throwIfAborted()
  const aborted$ = fromEvent(signal, 'abort').pipe(mergeMap(() => throwError(() => signal.reason)))
  return firstValueFrom(values$.pipe(mergeWith(aborted$)))
}
