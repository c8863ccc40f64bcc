import pg from 'pg'
import { messageOf, UpsinkError } from '../../src/support/errors.ts'

/** Two rows for one key, bad data, a constraint, a check option, a limit, or a trigger's RAISE. */
const ROW_FAULTS = /^(21|22|23|44|54|P000)/
/** Credentials, a database or a schema that is not there, or a missing privilege. */
const SETUP_FAULTS = /^(28|3D|3F|42501)/
/** The client's own errors that say the same: no password, no TLS, or a certificate that it cannot trust. */
const CLIENT_SETUP_FAULTS = /^SASL: .*password|does not support SSL|certificate/
/** A column that takes no value of ours, whatever the row: an identity that is always generated, or a type with no cast. */
const TABLE_FAULTS = /^428(C9|04|46)/
/** A name that is a system column's, or too many columns. */
const COLUMN_FAULTS = /^(42701|54011)/
/** Also a change that something, such as a view, stands in the way of. */
const SCHEMA_FAULTS = /^(0A|2B|22|23|42)/

function codeOf(error: unknown): string {
  return (error instanceof pg.DatabaseError && error.code) || ''
}

/** What is neither the rows' fault nor the table's is an outage: a full disk, a deadlock, a server that is read-only for now. */
export function afterWrite(error: unknown): unknown {
  if (TABLE_FAULTS.test(codeOf(error))) {
    const { message, detail } = error as pg.DatabaseError
    const cause = `its table can take no row: ${message}${detail ? ` (${detail})` : ''}`
    const advice = "Alter that column, or leave it out with the sink's columns.drop."
    return new UpsinkError('DESTINATION', `${cause}. ${advice}`, { cause: error })
  }
  if (!ROW_FAULTS.test(codeOf(error))) return error
  const { message, routine = '' } = error as pg.DatabaseError
  // A server that is short of transaction ids reports a limit too, whatever the rows are.
  return routine.startsWith('GetNew') ? error : new UpsinkError('REJECTED', message, { cause: error })
}

export function afterSchemaChange(error: unknown, statement: string): unknown {
  const code = codeOf(error)
  if (!COLUMN_FAULTS.test(code) && !SCHEMA_FAULTS.test(code)) return error
  const message = `${statement} failed: ${(error as Error).message}`
  return new UpsinkError(COLUMN_FAULTS.test(code) ? 'REJECTED' : 'DESTINATION', message, { cause: error })
}

/** For a database that has never let us in. Once it has, the same errors are a restore or a rotation in progress. */
export function afterFirstConnect(error: unknown): unknown {
  const [code, message] = [codeOf(error), messageOf(error)]
  if (!(code ? SETUP_FAULTS.test(code) : CLIENT_SETUP_FAULTS.test(message))) return error
  return new UpsinkError('DESTINATION', `Postgres refuses it: ${message}`, { cause: error })
}
