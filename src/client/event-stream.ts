import { Observable } from 'rxjs'
import { Refused } from '../server/caller.ts'
import { HEARTBEAT_MS } from '../server/heartbeat.ts'
import { Backoff, DEFAULT_RETRY } from '../support/backoff.ts'
import { messageOf } from '../support/errors.ts'
import type { Link } from './link.ts'

const RECONNECTING = { ...DEFAULT_RETRY, maxMs: 2000 }

/** `open` says that no later event is missed until `lost`, which also follows each attempt that fails. */
export type StreamEvent = 'open' | 'lost' | { readonly name: string; readonly data: Buffer }

/**
 * Server-sent events, over one connection after another. If it `resumes`, none is missed in between, and it fails once
 * that cannot be had. `prepare` runs before each `open`.
 */
export function eventStream(
  link: Link,
  path: string,
  { resumes, prepare }: { readonly resumes: boolean; prepare?(): Promise<unknown> },
): Observable<StreamEvent> {
  return new Observable((subscriber) => {
    const backoff = new Backoff(RECONNECTING)
    let connection = new AbortController()
    let lastId: string | undefined

    async function connect(): Promise<void> {
      const headers = resumes && lastId !== undefined ? { 'last-event-id': lastId } : {}
      let fields: { id?: string; name?: string; data?: Buffer } = {}
      let isOpen = false
      for await (const lines of link.lines({ path, headers, signal: connection.signal }, 2.5 * HEARTBEAT_MS)) {
        if (!isOpen) {
          await prepare?.()
          isOpen = true
          backoff.reset()
          subscriber.next('open')
        }
        for (const line of lines) {
          const head = line.toString('latin1', 0, 7)
          if (head.startsWith('data: ')) fields.data = line.subarray(6)
          else if (head.startsWith('id: ')) fields.id = line.toString('latin1', 4)
          else if (head === 'event: ') fields.name = line.toString('latin1', 7)
          else if (line.length === 0) {
            lastId = fields.id ?? lastId
            if (fields.data) subscriber.next({ name: fields.name ?? 'message', data: fields.data })
            fields = {}
          }
        }
      }
    }

    async function run(): Promise<void> {
      while (!subscriber.closed && !link.isClosed) {
        connection = new AbortController()
        await connect().catch((error: unknown) => {
          if (error instanceof Refused && error.status < 500 && resumes) throw error
          const isNews = backoff.failures === 0 && !subscriber.closed && !link.isClosed
          if (isNews) link.log.warn({ path, cause: messageOf(error) }, 'connecting again')
        })
        subscriber.next('lost')
        await backoff.wait(connection.signal).catch(() => undefined)
      }
    }

    run().then(
      () => subscriber.complete(),
      (error: unknown) => subscriber.error(error),
    )
    return () => connection.abort()
  })
}
