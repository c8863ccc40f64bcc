// Processes talk to the one that runs the store through entries of the notes map, which soon expire:
//
//   flush/ID    asks for every pending write to be stored now
//   outcome/ID  answers a flush or a write-through: empty if it went well, or else an error's code and message as JSON

import { randomUUID } from 'node:crypto'
import { type Observable, Subject } from 'rxjs'
import { stringData, textOf } from '../../../../connectors/hazelcast/data.ts'
import type { Data } from '../../../../connectors/hazelcast/library.ts'
import type { Link, RawMap } from '../../../../connectors/hazelcast/link.ts'
import { firstOf } from '../../../outbox/waiting.ts'
import { systemClock } from '../../../support/clock.ts'
import { type ErrorCode, messageOf, UpsinkError } from '../../../support/errors.ts'

/** Events can be lost, so one who waits looks again this often. */
const LOOK_AGAIN_MS = 1000

export class Mailbox {
  readonly #link: Link
  readonly #notes: RawMap
  readonly #flushes$ = new Subject<string>()
  readonly #waiters = new Map<string, () => void>()
  /** Of all the requests that only remind the store's process to look for writes. */
  readonly #reminder = randomUUID()
  #remindedAtMs = 0

  private constructor(link: Link, notes: RawMap) {
    this.#link = link
    this.#notes = notes
  }

  static async open(link: Link, notes: RawMap): Promise<Mailbox> {
    const mailbox = new Mailbox(link, notes)
    const onNote = ({ key }: { key: Data }): void => {
      const [kind, id] = textOf(key).split('/')
      if (kind === 'flush') mailbox.#flushes$.next(id)
      if (kind === 'outcome') mailbox.#waiters.get(id)?.()
    }
    await notes.addEntryListener({ added: onNote, updated: onNote })
    return mailbox
  }

  /** The ids of the flushes that are asked for. One may come more than once. */
  get flushes$(): Observable<string> {
    return this.#flushes$
  }

  answer(id: string, failure?: unknown): Promise<void> {
    const code = failure instanceof UpsinkError ? failure.code : 'UNAVAILABLE'
    return this.#post(`outcome/${id}`, failure ? JSON.stringify({ code, message: messageOf(failure) }) : '')
  }

  /** Waits for as long as `isMoving` holds from one timeout to the next. */
  async flush(isMoving: () => Promise<boolean>): Promise<void> {
    const id = randomUUID()
    const ask = (): Promise<void> => this.#post(`flush/${id}`, '')
    await ask()
    while (!(await this.#wait(id, ask))) if (!(await isMoving())) throw this.#silence()
  }

  /** Rejects with what the store threw. */
  async outcome(id: string): Promise<void> {
    const remind = async (): Promise<void> => {
      if (performance.now() - this.#remindedAtMs < LOOK_AGAIN_MS) return
      this.#remindedAtMs = performance.now()
      await this.#post(`flush/${this.#reminder}`, '')
    }
    if (!(await this.#wait(id, remind))) throw this.#silence()
  }

  /** False after the timeout. */
  async #wait(id: string, remind: () => Promise<void>): Promise<boolean> {
    const deadlineMs = performance.now() + this.#link.settings.timeout
    try {
      for (let isFirst = true; ; isFirst = false) {
        const told = new Promise<void>((resolve) => this.#waiters.set(id, resolve))
        const outcome = (await this.#notes.remove(stringData(`outcome/${id}`))) as Data | null
        if (outcome && textOf(outcome) === '') return true
        if (outcome) {
          const { code, message }: { code: ErrorCode; message: string } = JSON.parse(textOf(outcome))
          throw new UpsinkError(code, message)
        }
        if (performance.now() > deadlineMs) return false
        if (!isFirst) await remind()
        await firstOf(
          this.#link.closed,
          () => told,
          (signal) => systemClock.sleep(LOOK_AGAIN_MS, signal),
        )
      }
    } finally {
      this.#waiters.delete(id)
    }
  }

  #post(name: string, text: string): Promise<void> {
    return this.#notes.set(stringData(name), stringData(text), 2 * this.#link.settings.timeout)
  }

  #silence(): UpsinkError {
    return new UpsinkError(
      'UNAVAILABLE',
      "The process that runs the map's store has not answered; the write stays queued.",
    )
  }
}
