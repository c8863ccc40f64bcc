import { messageOf, UpsinkError } from '../support/errors.ts'
import { RetryLater } from './destination.ts'
import { abortable } from './waiting.ts'

/** Calls a connector. What it throws comes out as an UpsinkError or a RetryLater, so that any other error is ours. */
export async function remotely<T>(call: () => Promise<T>, signal: AbortSignal): Promise<T> {
  signal.throwIfAborted()
  try {
    return await abortable(Promise.resolve(call()), signal)
  } catch (error) {
    signal.throwIfAborted()
    if (error instanceof RetryLater) throw error
    if (!(error instanceof UpsinkError)) throw new RetryLater(describeOutage(error), 0)
    if (['REJECTED', 'CONFLICT', 'STATE_LOST'].includes(error.code)) throw error
    throw new UpsinkError('DESTINATION', error.message, { cause: error })
  }
}

/** As `remotely`, for each step of a connector's listing. */
export async function* remotePages<T>(pages: AsyncIterable<T>, signal: AbortSignal): AsyncIterable<T> {
  const iterator = pages[Symbol.asyncIterator]()
  try {
    for (;;) {
      const step = await remotely(() => iterator.next(), signal)
      if (step.done) return
      yield step.value
    }
  } finally {
    iterator.return?.().catch(() => {})
  }
}

/** A host with several addresses fails with one error for each, and no message of its own. */
export function describeOutage(error: unknown): string {
  return error instanceof AggregateError && !error.message ? error.errors.map(messageOf).join('; ') : messageOf(error)
}
