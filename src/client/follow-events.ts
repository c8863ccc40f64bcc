import type { OutgoingHttpHeaders } from 'node:http'
import { Refused } from '../server/caller.ts'
import { HEARTBEAT_MS } from '../server/heartbeat.ts'
import { Backoff, DEFAULT_RETRY } from '../support/backoff.ts'

const RECONNECTING = { ...DEFAULT_RETRY, maxMs: 2000 }

export interface ServerEvent {
  readonly name: string
  readonly data: Buffer
}

export interface Following {
  /** One connection's lines. */
  connect(headers: OutgoingHttpHeaders, silenceMs: number): AsyncIterable<Buffer[]>
  /** If so, no event is missed between connections, and the stream fails once that cannot be had. */
  readonly resumes: boolean
  /** No later event is missed until `onLost`. */
  onOpen(): Promise<void> | void
  /** Also follows each attempt that fails; `isNews` is for the first of a row. It may throw, to give up. */
  onLost(cause: unknown, isNews: boolean): void
  /** Ends the wait between attempts. */
  readonly signal: AbortSignal
}

/** Server-sent events over one connection after another, no faster than they are taken. */
export async function* followEvents(following: Following): AsyncGenerator<ServerEvent[]> {
  const { connect, resumes, onOpen, onLost, signal } = following
  const backoff = new Backoff(RECONNECTING)
  let lastId: string | undefined

  async function* overOneConnection(): AsyncGenerator<ServerEvent[]> {
    const headers = resumes && lastId !== undefined ? { 'last-event-id': lastId } : {}
    let fields: { id?: string; name?: string; data?: Buffer } = {}
    let isOpen = false
    for await (const lines of connect(headers, 2.5 * HEARTBEAT_MS)) {
      if (!isOpen) {
        await onOpen()
        isOpen = true
        backoff.reset()
      }
      const events: ServerEvent[] = []
      for (const line of lines) {
        const head = line.toString('latin1', 0, 7)
        if (head.startsWith('data: ')) fields.data = line.subarray(6)
        else if (head.startsWith('id: ')) fields.id = line.toString('latin1', 4)
        else if (head === 'event: ') fields.name = line.toString('latin1', 7)
        else if (line.length === 0) {
          lastId = fields.id ?? lastId
          if (fields.data) events.push({ name: fields.name ?? 'message', data: fields.data })
          fields = {}
        }
      }
      if (events.length > 0) yield events
    }
  }

  while (!signal.aborted) {
    let cause: unknown = 'The stream has ended.'
    try {
      yield* overOneConnection()
    } catch (error) {
      if (error instanceof Refused && error.status < 500 && resumes) throw error
      cause = error
    }
    onLost(cause, backoff.failures === 0)
    await backoff.wait(signal).catch(() => undefined)
  }
}
