import { HEARTBEAT_MS } from './heartbeat.ts'
import { HttpError, sendStream, whileConnected } from './responses.ts'
import type { Request } from './route.ts'

const EVENT_STREAM = {
  headers: { 'content-type': 'text/event-stream', 'x-accel-buffering': 'no' },
  beat: { chunk: ':\n\n', everyMs: HEARTBEAT_MS },
}

const subscriberCounts = new WeakMap<object, { count: number }>()

/** A row may hold line breaks between its tokens, where an event's data may not. */
export function eventText(id: string, json: string): string {
  return `id: ${id}\ndata: ${json.replace(/[\r\n]/g, ' ')}\n\n`
}

/** Gives a client its place without an event. */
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
  // Subscribers stay, so they must leave room for reads and for /health.
  const most = Math.ceil((service.config.server?.limits.connections ?? 0) / 2)
  if (subscribers.count >= most)
    throw new HttpError(503, `The server has its limit of ${most} subscribers, half of server.limits.connections.`)
  const lastId = incoming.headers['last-event-id']?.toString() || query.get('after') || undefined
  subscribers.count++
  await whileConnected(response, (gone) => sendStream(response, open(lastId, gone), EVENT_STREAM)).finally(
    () => subscribers.count--,
  )
}
