import { once } from 'node:events'
import { readBody } from '../../../server/body.ts'
import { sendEvents } from '../../../server/events.ts'
import { HttpError, LINE_END, sendJson, sendLines } from '../../../server/responses.ts'
import { type Request, type Route, required } from '../../../server/route.ts'
import { hasCode } from '../../../support/errors.ts'
import { embeddedMapOf } from '../map-of.ts'

const MOST_SESSION_BYTES = 4096

const loadProtocol = () => import('../../../../connectors/upsink/protocol.ts')

function parsed<T>(read: () => T): T {
  try {
    return read()
  } catch (error) {
    throw hasCode(error, 'BAD_DATA')
      ? new HttpError(400, `The body is not what this route takes: ${error.message}.`)
      : error
  }
}

async function openSession(request: Request): Promise<void> {
  const { receiver } = embeddedMapOf(request)
  const { openingSchema, REPLACED, readMessage } = await loadProtocol()
  const body = await readBody(request.incoming, MOST_SESSION_BYTES)
  const session = await receiver.openSession(parsed(() => readMessage(openingSchema, body.toString())))
  if (!session) throw new HttpError(REPLACED, 'A later attempt has overtaken this one.')
  sendJson(request.response, 200, session)
}

async function receiveBatch(request: Request): Promise<void> {
  const { receiver } = embeddedMapOf(request)
  const { MOST_BATCH_BYTES, NO_SESSION, REFUSED, REPLACED, readBatch } = await loadProtocol()
  const body = await readBody(request.incoming, MOST_BATCH_BYTES)
  const batch = parsed(() => readBatch(body))
  const receipt = await receiver.receive(batch).catch((error: unknown) => {
    throw hasCode(error, 'REJECTED') ? new HttpError(REFUSED, `The map rejects an entry: ${error.message}`) : error
  })
  if (receipt === 'replaced') throw new HttpError(REPLACED, 'Another writer has taken over this lane.')
  if (receipt === 'unknown') throw new HttpError(NO_SESSION, 'This lane has no session here; open one.')
  sendJson(request.response, 200, { received: batch.entries.length })
}

async function showPresence(request: Request): Promise<void> {
  const { receiver } = embeddedMapOf(request)
  const { NO_SESSION } = await loadProtocol()
  if (!receiver.hasGiven(required(request.query.get('session'), 'session')))
    throw new HttpError(NO_SESSION, 'That session is from before a restart.')
  await sendEvents(request, async function* (_lastId, gone) {
    yield ':\n\n'
    if (!gone.aborted) await once(gone, 'abort')
  })
}

async function* listValues(request: Request): AsyncGenerator<Buffer> {
  const sender = required(request.query.get('sender'), 'sender')
  for await (const values of embeddedMapOf(request).receiver.valuesFrom(sender)) {
    if (values.length > 0) yield Buffer.concat(values.flatMap((value) => [value, LINE_END]))
  }
}

/** Where other sites send to, as connectors/upsink/protocol.ts has it. */
export const WAN_ROUTES: readonly Route[] = [
  { method: 'POST', path: '/maps/*/wan/1/sessions', handle: openSession },
  { method: 'POST', path: '/maps/*/wan/1/batches', handle: receiveBatch },
  { method: 'GET', path: '/maps/*/wan/1/presence', takes: ['session'], handle: showPresence },
  {
    method: 'GET',
    path: '/maps/*/wan/1/values',
    takes: ['sender'],
    handle: (request) => sendLines(request.response, listValues(request)),
  },
]
