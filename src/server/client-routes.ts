import { CLIENT_PATH, MOST_READ_BYTES } from '../client/protocol.ts'
import { readBody } from './body.ts'
import { sendEvents } from './events.ts'
import { sendLines } from './responses.ts'
import type { Route } from './route.ts'

let loading: Promise<typeof import('./client-reads.ts')> | undefined

/** An `import` of what is loaded already costs as much as a read. */
function reads(): NonNullable<typeof loading> {
  loading ??= import('./client-reads.ts')
  return loading
}

export const CLIENT_ROUTES: readonly Route[] = [
  {
    method: 'POST',
    path: `${CLIENT_PATH}/*`,
    async handle({ service, parts: [name], incoming, response }) {
      const [body, { answerRead }] = await Promise.all([readBody(incoming, MOST_READ_BYTES), reads()])
      await sendLines(response, answerRead(service, name, body))
    },
  },
  {
    method: 'GET',
    path: `${CLIENT_PATH}/*/lost`,
    async handle(request) {
      const { lostEvents } = await reads()
      await sendEvents(request, (_, signal) => lostEvents(request.service, request.parts[0], signal))
    },
  },
]
