import { MAP_ROUTES } from '../map/standalone/routes.ts'
import { answerForwarded } from '../reading/remote-calls.ts'
import { readBody } from './body.ts'
import { CHANGE_ROUTES } from './change-routes.ts'
import { CLIENT_ROUTES } from './client-routes.ts'
import { OPERATING_ROUTES } from './operating-routes.ts'
import { asLines, HttpError, sendJson, sendLines } from './responses.ts'
import { actionsOn, type Route, required, sinkOf, wholeNumber } from './route.ts'
import { ROW_ROUTES } from './row-routes.ts'

/** A forwarded call holds two keys and a filter at most. */
const MOST_CALL_BYTES = 4 * 2 ** 20

const action = actionsOn(sinkOf)

export const ROUTES: readonly Route[] = [
  {
    method: 'GET',
    path: '/health',
    isPublic: true,
    handle: ({ response }) => sendJson(response, 200, { alive: true }),
  },
  {
    method: 'GET',
    path: '/ready',
    isPublic: true,
    handle({ service, response, mayBeForeignPage }) {
      const sinks = mayBeForeignPage
        ? undefined
        : Object.fromEntries(service.status().map(({ name, status }) => [name, status]))
      sendJson(response, service.isReady ? 200 : 503, { ready: service.isReady, sinks })
    },
  },
  { method: 'GET', path: '/sinks', handle: ({ service, response }) => sendJson(response, 200, service.status()) },
  action('GET', '/sinks/*', () => undefined),
  ...ROW_ROUTES,
  ...CHANGE_ROUTES,
  ...CLIENT_ROUTES,
  ...OPERATING_ROUTES,
  ...MAP_ROUTES,
  {
    method: 'GET',
    path: '/sinks/*/dead-letters',
    handle: (request) => sendLines(request.response, asLines(sinkOf(request).deadLetters())),
  },
  action(
    'DELETE',
    '/sinks/*/dead-letters',
    (sink, { query }) =>
      sink.clearDeadLetters(required(wholeNumber(query, 'up-to'), 'up-to'), wholeNumber(query, 'shard')),
    ['up-to', 'shard'],
  ),
  action('POST', '/sinks/*/skip', (sink, { query }) => sink.skip(required(query.get('position'), 'position')), [
    'position',
  ]),
  action('POST', '/sinks/*/delivered', (sink, { query }) => sink.delivered(query.get('destination') ?? undefined), [
    'destination',
  ]),
  action('POST', '/sinks/*/pause', (sink) => sink.pause()),
  action('POST', '/sinks/*/resume', (sink) => sink.resume()),
  action('POST', '/sinks/*/destinations/*/pause', (sink, { parts }) => sink.pause(parts[1])),
  action('POST', '/sinks/*/destinations/*/resume', (sink, { parts }) => sink.resume(parts[1])),
  action('POST', '/sinks/*/destinations/*/resync', (sink, { parts }) => sink.resync(parts[1])),
  {
    method: 'POST',
    path: '/sinks/*/destinations/*/verify',
    handle: (request) => sendLines(request.response, asLines(sinkOf(request).verify(request.parts[1]))),
  },
  action('POST', '/sinks/*/segments/rewrite', (sink) => sink.rewriteSegments()),
  {
    method: 'POST',
    path: '/instance/v1/sinks/*',
    async handle(request) {
      const { shards, localCalls } = sinkOf(request)
      if (!shards.isShared) throw new HttpError(404, 'This instance is no part of a cluster.')
      await answerForwarded(localCalls, await readBody(request.incoming, MOST_CALL_BYTES), request.response)
    },
  },
]
