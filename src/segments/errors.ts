import { messageOf, UpsinkError } from '../support/errors.ts'

/** A read asked for a time that the segments no longer have, or never had. */
export class HistoryExpiredError extends UpsinkError {
  /** The earliest time that can be served. */
  readonly earliestMs: number

  constructor(sink: string, askedMs: number, earliestMs: number, reason: string) {
    const refusal = `${sink} cannot be read as of ${spellTime(askedMs)}: ${reason}.`
    super('EXPIRED', `${refusal} The earliest time that can be served is ${spellTime(earliestMs)}.`)
    this.earliestMs = earliestMs
  }
}

export function spellTime(timeMs: number): string {
  return new Date(timeMs).toJSON() ?? String(timeMs)
}

export function damaged(sink: string, cause: string): UpsinkError {
  const wayOn = `To write the current table again from the state, which gives up the history from that file on: upsink rewrite-segments ${sink}`
  return new UpsinkError('STATE_DAMAGED', `${cause} ${wayOn}`)
}

export function writeFailure(error: unknown, dir: string): UpsinkError {
  if (error instanceof UpsinkError) return error
  const wayOn = 'Make room on that disk, or mend it. The changes wait in the journal, so nothing is lost.'
  return new UpsinkError('DISK', `The segments in ${dir} cannot be written: ${messageOf(error)}. ${wayOn}`, {
    cause: error,
  })
}
