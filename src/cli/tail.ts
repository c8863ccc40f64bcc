import type { IncomingMessage } from 'node:http'
import { Refused } from '../server/caller.ts'
import { HEARTBEAT_MS } from '../server/heartbeat.ts'
import { Backoff } from '../support/backoff.ts'
import { hasCode, messageOf, UpsinkError } from '../support/errors.ts'
import { changeCells } from './change-cells.ts'
import { harmless } from './harmless.ts'
import { onStopSignal } from './output.ts'
import { linesOf, type ServiceClient, withSinkOrMap } from './service-client.ts'
import { printPages } from './text-table.ts'

interface Options {
  readonly config: string
  readonly limit?: number
  readonly json?: boolean
}

const RETRY = { baseMs: 100, multiplier: 2, maxMs: 2000, jitter: 0.2 }

export function tail(sink: string, { config, json, limit = Number.POSITIVE_INFINITY }: Options): Promise<void> {
  return withSinkOrMap(config, sink, async (client) => {
    if (client.offline)
      throw new UpsinkError('CONFIG', 'No service is running, so nothing changes. Start it with: upsink run')
    const stopped = new Promise<void>(onStopSignal)
    const pages = upTo(limit, new Follower(client, sink).changes())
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

/** Follows a sink's server-sent events over lost connections, with none missed or repeated, or else fails. */
class Follower {
  readonly #client: ServiceClient
  readonly #sink: string
  readonly #backoff = new Backoff(RETRY)
  #lastId: string | undefined

  constructor(client: ServiceClient, sink: string) {
    this.#client = client
    this.#sink = sink
  }

  async *changes(): AsyncGenerator<string[]> {
    for (;;) {
      let cause = 'The stream has ended.'
      try {
        const headers = this.#lastId === undefined ? undefined : { 'last-event-id': this.#lastId }
        const response = await this.#client.call('GET', [this.#sink, 'changes'], {}, headers)
        process.stderr.write(`Following ${this.#sink}.\n`)
        this.#backoff.reset()
        yield* this.#eventsOf(response)
      } catch (error) {
        const mayPass = error instanceof Refused ? error.status >= 500 : hasCode(error, 'STOPPED')
        if (this.#lastId === undefined || !mayPass) throw error
        cause = messageOf(error)
      }
      if (this.#backoff.failures === 0) process.stderr.write(`${harmless(cause)} Trying again.\n`)
      await this.#backoff.wait(new AbortController().signal)
    }
  }

  async *#eventsOf(response: IncomingMessage): AsyncGenerator<string[]> {
    response.setTimeout(4 * HEARTBEAT_MS, () => response.destroy(new Error('the service has fallen silent')))
    let event: Record<string, string> = {}
    for await (const lines of linesOf(response)) {
      const changes: string[] = []
      for (const line of lines) {
        const [, field, value] = /^([^:]*):? ?(.*)$/s.exec(line) as RegExpExecArray
        event[field] = value
        if (line !== '') continue
        this.#lastId = event.id ?? this.#lastId
        if (event.data && event.event === undefined) changes.push(event.data)
        if (event.event === 'reset')
          process.stderr.write(`All entries of ${this.#sink} may have changed: ${harmless(event.data)}\n`)
        event = {}
      }
      if (changes.length > 0) yield changes
    }
  }
}
