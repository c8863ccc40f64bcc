import type { TableShape } from '../changelog/columns.ts'
import { keyJson } from '../changelog/key.ts'
import { followChanges } from '../reading/change-stream.ts'
import type { WholeTable } from '../reading/whole-table.ts'
import { eventText, sendEvents, startText } from './events.ts'
import { HttpError } from './responses.ts'
import { type Route, sinkOf } from './route.ts'

async function* changeEvents(
  table: WholeTable,
  isKeysOnly: boolean,
  cursor: string | undefined,
  signal: AbortSignal,
): AsyncGenerator<string> {
  for await (const { changes, timeMs, cursorAfter } of followChanges(table.dispatcher, { cursor, signal })) {
    if (changes.length === 0) {
      yield startText(cursorAfter(0))
      continue
    }
    const shape = (await table.knownShape()) as TableShape
    const events = changes.map((change, i) => {
      const rows = isKeysOnly ? '' : `,"row":${change.row ?? null},"previous":${change.previous ?? null}`
      return eventText(cursorAfter(i + 1), `{"key":${keyJson(shape, change.key)}${rows},"timeMs":${timeMs}}`)
    })
    yield events.join('')
  }
}

/** Whether a subscriber has asked with `only=keys` for events without rows. */
export function wantsKeysOnly(query: URLSearchParams): boolean {
  if (query.has('only') && query.get('only') !== 'keys') throw new HttpError(400, 'only must be "keys".')
  return query.has('only')
}

export const CHANGE_ROUTES: readonly Route[] = [
  {
    method: 'GET',
    path: '/sinks/*/changes',
    takes: ['after', 'only'],
    handle: (request) =>
      sendEvents(request, (cursor, signal) =>
        changeEvents(sinkOf(request).table, wantsKeysOnly(request.query), cursor, signal),
      ),
  },
]
