import { filter, firstValueFrom, fromEvent, merge, Subject } from 'rxjs'
import type { Header } from '../changelog/message.ts'
import { fromBase64 } from '../changelog/stored-message.ts'
import type { DeadLetter } from '../pipeline/dead-letters.ts'
import type { Table } from '../pipeline/table.ts'
import { Backoff } from '../support/backoff.ts'
import { messageOf } from '../support/errors.ts'
import { LogLimit } from '../support/log-limit.ts'

export interface Letter {
  readonly key: Buffer | null
  readonly value: Buffer | null
  readonly headers: readonly Header[]
}

export interface LetterBox {
  /** One attempt, which resolves once the letters are durable there. After a failure some may have arrived. */
  send(letters: readonly Letter[], signal: AbortSignal): Promise<void>
  close(): Promise<void>
}

/** Sends a sink's dead letters on, in order and at least once. They are durable, so an outage only delays them. */
export class LetterSender {
  readonly #table: Table
  readonly #box: LetterBox
  readonly #stopping = new AbortController()
  readonly #stopped$ = fromEvent(this.#stopping.signal, 'abort')
  readonly #sent$ = new Subject<void>()
  readonly #running: Promise<void>

  constructor(table: Table, box: LetterBox) {
    this.#table = table
    this.#box = box
    this.#running = this.#run().catch(() => this.#stopping.abort())
  }

  async #run(): Promise<void> {
    const { deadLetters, shard, log, name, options } = this.#table
    const { signal } = this.#stopping
    const [backoff, logLimit] = [new Backoff(undefined, options.clock), new LogLimit()]
    while (!signal.aborted) {
      await firstValueFrom(merge(shard.log.durable$.pipe(filter(() => deadLetters.hasUnsent)), this.#stopped$))
      const page = await deadLetters.pageAfter(deadLetters.lastSent)
      if (page.length === 0) continue
      try {
        await this.#box.send(
          page.map((letter) => recordOf(letter, name)),
          signal,
        )
      } catch (error) {
        signal.throwIfAborted()
        if (logLimit.allows(shard.nowMs()))
          log.warn({ cause: messageOf(error) }, 'cannot send dead letters to their topic yet')
        await backoff.wait(signal)
        continue
      }
      backoff.reset()
      await deadLetters.markSent(page[page.length - 1].number)
      this.#sent$.next()
    }
  }

  /** Resolves once none is left to send, or the sender has stopped. */
  async sentAll(): Promise<void> {
    while (this.#table.deadLetters.hasUnsent && !this.#stopping.signal.aborted)
      await firstValueFrom(merge(this.#sent$, this.#stopped$))
  }

  async close(): Promise<void> {
    this.#stopping.abort()
    await this.#running
    await this.#box.close()
  }
}

/** The message as it came, with headers added that say why it is here. */
function recordOf(
  { key, value, headers = [], number, time, cause, position, destination }: DeadLetter,
  sink: string,
): Letter {
  const facts = Object.entries({ sink, number, time, cause, position, destination }).filter(
    ([, fact]) => fact !== undefined,
  )
  return {
    key: fromBase64(key ?? null),
    value: fromBase64(value ?? null),
    headers: [
      ...headers.map(([name, text]): Header => [name, fromBase64(text)]),
      ...facts.map(([name, fact]): Header => [`upsink.${name}`, Buffer.from(String(fact))]),
    ],
  }
}
