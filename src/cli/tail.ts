import { linesOf } from '../client/answer-lines.ts'
import { followEvents } from '../client/follow-events.ts'
import { messageOf, UpsinkError } from '../support/errors.ts'
import { changeCells } from './change-cells.ts'
import { harmless } from './harmless.ts'
import { onStopSignal } from './output.ts'
import { type ServiceClient, withSinkOrMap } from './service-client.ts'
import { printPages } from './text-table.ts'

interface Options {
  readonly config: string
  readonly limit?: number
  readonly json?: boolean
}

export function tail(sink: string, { config, json, limit = Number.POSITIVE_INFINITY }: Options): Promise<void> {
  return withSinkOrMap(config, sink, async (client) => {
    if (client.offline)
      throw new UpsinkError('CONFIG', 'No service is running, so nothing changes. Start it with: upsink run')
    const stopped = new Promise<void>(onStopSignal)
    const pages = upTo(limit, changesOf(client, sink))
    await Promise.race([stopped, printPages(pages, json ? undefined : changeCells)])
  })
}

async function* upTo(limit: number, pages: AsyncIterable<string[]>): AsyncGenerator<string[]> {
  let left = limit
  if (left === 0) return
  for await (const page of pages) {
    yield page.slice(0, left)
    left -= page.length
    if (left <= 0) return
  }
}

/** Goes on over lost connections, with no change missed or repeated, or else fails. */
async function* changesOf(client: ServiceClient, sink: string): AsyncGenerator<string[]> {
  const say = (words: string): void => void process.stderr.write(`${harmless(words)}\n`)
  let hasOpened = false
  const pages = followEvents({
    resumes: true,
    signal: new AbortController().signal,
    async *connect(headers, silenceMs) {
      yield* linesOf(await client.call('GET', [sink, 'changes'], {}, headers), silenceMs)
    },
    onOpen() {
      hasOpened = true
      say(`Following ${sink}.`)
    },
    onLost(cause, isNews) {
      if (!hasOpened) throw cause
      if (isNews) say(`${messageOf(cause)} Trying again.`)
    },
  })
  for await (const events of pages) {
    for (const { name, data } of events) if (name === 'reset') say(`All entries of ${sink} may have changed: ${data}`)
    const changes = events.filter(({ name }) => name === 'message').map(({ data }) => data.toString())
    if (changes.length > 0) yield changes
  }
}
