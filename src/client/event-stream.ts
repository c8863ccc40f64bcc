import { Observable } from 'rxjs'
import { messageOf } from '../support/errors.ts'
import { followEvents, type ServerEvent } from './follow-events.ts'
import type { Link } from './link.ts'

/** `open` says that no later event is missed until `lost`, which also follows each attempt that fails. */
export type StreamEvent = 'open' | 'lost' | ServerEvent

/** A path's server-sent events, until the link is closed. `prepare` runs before each `open`. */
export function eventStream(
  link: Link,
  path: string,
  { resumes, prepare }: { readonly resumes: boolean; prepare?(): Promise<unknown> },
): Observable<StreamEvent> {
  return new Observable((subscriber) => {
    const ending = new AbortController()
    const { signal } = ending
    const pages = followEvents({
      resumes,
      signal,
      connect: (headers, silenceMs) => link.lines({ path, headers, signal }, silenceMs),
      async onOpen() {
        await prepare?.()
        subscriber.next('open')
      },
      onLost(cause, isNews) {
        if (link.isClosed) ending.abort()
        if (isNews && !signal.aborted) link.log.warn({ path, cause: messageOf(cause) }, 'connecting again')
        subscriber.next('lost')
      },
    })

    async function run(): Promise<void> {
      for await (const events of pages) for (const event of events) subscriber.next(event)
    }

    run().then(
      () => subscriber.complete(),
      (error: unknown) => subscriber.error(error),
    )
    return () => ending.abort()
  })
}
