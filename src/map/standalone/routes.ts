import { isJson } from '../../changelog/json-reader.ts'
import { parseValue, stringifyValue } from '../../changelog/values.ts'
import { wantsKeysOnly } from '../../server/change-routes.ts'
import { eventText, sendEvents, startText } from '../../server/events.ts'
import { asLines, HttpError, sendBytes, sendJson, sendLines } from '../../server/responses.ts'
import { actionsOn, type Request, type Route, required, wholeNumber } from '../../server/route.ts'
import { ANY_KEY, bareKeyJson } from '../keys.ts'
import { toPredicate } from '../query/where.ts'
import type { LoggedEvent } from './event-log.ts'
import { embeddedMapOf, mapOf } from './map-of.ts'
import { WAN_ROUTES } from './wan/routes.ts'

const LINES_AT_ONCE = 256

/** A key is read as JSON if it is any, and then as a string, since a map can hold both 1 and "1". */
async function getValue(request: Request): Promise<void> {
  const text = request.parts[1]
  const json = Buffer.from(text)
  const readings = isJson(json) && text.trim() === text && text !== 'null' ? [parseValue(json), text] : [text]
  for (const key of readings) {
    const value = await mapOf(request).get(key as never)
    if (value !== undefined) return sendBytes(request.response, 200, Buffer.from(stringifyValue(value)))
  }
  throw new HttpError(404, 'There is no entry with this key.')
}

async function* scanEntries(request: Request): AsyncGenerator<string> {
  const map = mapOf(request)
  const text = request.query.get('where')
  const where = text === null ? undefined : toPredicate(text)
  let left = wholeNumber(request.query, 'limit') ?? Number.POSITIVE_INFINITY
  const lines: string[] = []
  for await (const [key, value] of left > 0 ? map.entries(where) : []) {
    if (lines.push(`${stringifyValue({ key, value })}\n`) === LINES_AT_ONCE) yield lines.splice(0).join('')
    if (--left === 0) break
  }
  if (lines.length > 0) yield lines.join('')
}

function changeText({ cursor, timeMs, event }: LoggedEvent, isKeysOnly: boolean): string {
  if (!event) return startText(cursor)
  if (!('key' in event)) return `event: reset\n${eventText(cursor, JSON.stringify({ type: event.type, timeMs }))}`
  const rows = isKeysOnly ? '' : `,"row":${event.row ?? null},"previous":${event.previous ?? null}`
  return eventText(
    cursor,
    `{"key":${bareKeyJson(ANY_KEY, event.key)}${rows},"timeMs":${timeMs},"type":"${event.type}"}`,
  )
}

function followChanges(request: Request): Promise<void> {
  const { eventLog } = mapOf(request)
  const isKeysOnly = wantsKeysOnly(request.query)
  return sendEvents(request, async function* (cursor, signal) {
    for await (const page of eventLog.follow(cursor, signal))
      yield page.map((one) => changeText(one, isKeysOnly)).join('')
  })
}

const action = actionsOn(embeddedMapOf)

export const MAP_ROUTES: readonly Route[] = [
  {
    method: 'GET',
    path: '/maps',
    handle: (request) =>
      sendJson(
        request.response,
        200,
        [...request.service.maps.values()].map((map) => map.status()),
      ),
  },
  { method: 'GET', path: '/maps/*', handle: (request) => sendJson(request.response, 200, mapOf(request).status()) },
  {
    method: 'GET',
    path: '/maps/*/rows',
    takes: ['where', 'limit'],
    handle: (request) => sendLines(request.response, scanEntries(request)),
  },
  { method: 'GET', path: '/maps/*/rows/*', handle: getValue },
  { method: 'GET', path: '/maps/*/changes', takes: ['after', 'only'], handle: followChanges },
  {
    method: 'GET',
    path: '/maps/*/dead-letters',
    handle: (request) => sendLines(request.response, asLines(embeddedMapOf(request).deadLetters())),
  },
  action(
    'DELETE',
    '/maps/*/dead-letters',
    (map, { query }) => map.clearDeadLetters(required(wholeNumber(query, 'up-to'), 'up-to')),
    ['up-to'],
  ),
  action('POST', '/maps/*/delivered', (map, { query }) => map.delivered(query.get('destination') ?? undefined), [
    'destination',
  ]),
  action('POST', '/maps/*/destinations/*/pause', (map, { parts }) => map.pause(parts[1])),
  action('POST', '/maps/*/destinations/*/resume', (map, { parts }) => map.resume(parts[1])),
  action('POST', '/maps/*/destinations/*/resync', (map, { parts }) => map.resync(parts[1])),
  action('POST', '/maps/*/accept-old-copies', (map) => map.acceptOldCopies()),
  ...WAN_ROUTES,
]
