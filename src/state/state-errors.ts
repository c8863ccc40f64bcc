import { hasCode, messageOf, rebuildAdvice, UpsinkError } from '../support/errors.ts'

/** Turns whatever went wrong in a sink's state into an error that names the way on. */
export function stateError(error: unknown, sink: string, dir: string): UpsinkError {
  if (error instanceof UpsinkError && !hasCode(error, 'STATE_DAMAGED')) return error
  const inner = error instanceof Error && error.cause instanceof Error ? error.cause : error
  const cause = messageOf(inner).replace(/\.$/, '')
  const advice = rebuildAdvice(sink)
  if (cause.includes(advice.slice(0, -1))) return inner as UpsinkError
  const isDamage = hasCode(error, 'STATE_DAMAGED') || /^Corruption|create_if_missing|No such file|ENOENT/.test(cause)
  if (isDamage) {
    return new UpsinkError('STATE_DAMAGED', `The state of ${sink} in ${dir} is damaged. ${cause}. ${advice}`)
  }
  const wayOn = `Make room on that disk, or mend it, and start again: nothing committed is lost. If the state is then refused: ${advice}`
  return new UpsinkError('DISK', `The state of ${sink} in ${dir} cannot be used: ${cause}. ${wayOn}`)
}
