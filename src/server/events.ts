import { pipeline } from 'node:stream/promises'
import { HEARTBEAT_MS } from './heartbeat.ts'
import { HttpError } from './responses.ts'
import type { Request } from './route.ts'

const MOST_SUBSCRIBERS = 512

const subscriberCounts = new WeakMap<object, { count: number }>()

/** A row may hold line breaks between its tokens, where an event's data may not. */
export function eventText(id: string, json: string): string {
  return `id: ${id}\ndata: ${json.replace(/[\r\n]/g, ' ')}\n\n`
}

/** Gives a client its place before any event has come. */
export function startText(id: string): string {
  return `: following\nid: ${id}\n\n`
}

/**
 * Streams server-sent events no faster than the client reads. `open` gets the id that the client has seen last, and a
 * signal that aborts when it goes. A failure before its first text is an error response; a later one ends the stream.
 */
export async function sendEvents(
  { service, incoming, query, response }: Request,
  open: (lastId: string | undefined, signal: AbortSignal) => AsyncGenerator<string>,
): Promise<void> {
  const subscribers = subscriberCounts.get(service) ?? { count: 0 }
  subscriberCounts.set(service, subscribers)
  if (subscribers.count >= MOST_SUBSCRIBERS)
    throw new HttpError(503, `The server has its limit of ${MOST_SUBSCRIBERS} subscribers.`)
  const gone = new AbortController()
  response.once('close', () => gone.abort())
  const texts = open(incoming.headers['last-event-id']?.toString() || query.get('after') || undefined, gone.signal)
  let heartbeats: NodeJS.Timeout | undefined
  subscribers.count++
  try {
    const first = await texts.next()
    response.writeHead(200, { 'content-type': 'text/event-stream', 'x-accel-buffering': 'no' })
    if (incoming.method === 'HEAD') return void response.end()
    response.write(first.value ?? '')
    heartbeats = setInterval(
      () => response.writableLength === 0 && !response.writableEnded && response.write(':\n\n'),
      HEARTBEAT_MS,
    )
    await pipeline(texts, response)
  } catch (error) {
    if (!gone.signal.aborted) throw error
  } finally {
    subscribers.count--
    clearInterval(heartbeats)
    gone.abort()
    await texts.return(undefined)
  }
}
