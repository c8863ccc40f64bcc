import { type OperatorFunction, of } from 'rxjs'
import { parseRow } from '../changelog/json-reader.ts'
import type { Row } from '../changelog/row.ts'
import { parseRowObject, type RowObject, stringifyValue } from '../changelog/values.ts'
import type { Step } from '../materializer/step.ts'
import { badData, messageOf, UpsinkError } from '../support/errors.ts'

/** An add or a retraction of a whole row, as a user's operators see it. */
export interface RowChange {
  readonly kind: 'add' | 'retract'
  readonly row: RowObject
  /** The source table's name; empty if the messages name none. */
  readonly table: string
}

/**
 * It must give the same rows for a retraction as it gave for the add, so it gets each change by itself, and must finish
 * at once: `map`, `filter`, `tap`, or `mergeMap` over an array.
 */
export type RowOperator = OperatorFunction<RowChange, RowChange>

/** The part of a zod schema that upsink uses. */
export interface RowSchema<Output = unknown> {
  safeParse(
    row: unknown,
  ):
    | { success: true; data: Output }
    | { success: false; error: { issues: readonly { path: readonly PropertyKey[]; message: string }[] } }
}

function objectOf({ bytes, start, end }: Row): RowObject {
  return parseRowObject(bytes, start, end)
}

export function applyOperators(steps: readonly Step[], operators: readonly RowOperator[]): Step[] {
  return steps.flatMap((step) => {
    const given = of<RowChange>({
      kind: step.isAdd ? 'add' : 'retract',
      row: objectOf(step.row),
      table: step.change.table.name,
    })
    const results: Step[] = []
    let outcome: { error?: unknown } | undefined
    operators
      .reduce((changes, operator) => operator(changes), given)
      .subscribe({
        next: (change) => {
          try {
            const row = parseRow(Buffer.from(stringifyValue(change.row)))
            results.push({ ...step, isAdd: change.kind !== 'retract', row })
          } catch {
            outcome = { error: 'it gave something that is not a change with a row' }
          }
        },
        error: (error: unknown) => {
          outcome = { error }
        },
        complete: () => {
          outcome ??= {}
        },
      })
      .unsubscribe()
    if (!outcome) throw new UpsinkError('CONFIG', 'An operator did not finish at once. Operators must be synchronous.')
    if ('error' in outcome) throw badData(`an operator failed: ${messageOf(outcome.error)}`)
    return results
  })
}

export function parseBySchema<Output>(schema: RowSchema<Output>, row: RowObject): Output {
  const result = schema.safeParse(row)
  if (result.success) return result.data
  const problems = result.error.issues.map(
    ({ path, message }) => `${path.map(String).join('.') || 'the row'}: ${message}`,
  )
  throw badData(`the row does not fit the sink's schema (${problems.slice(0, 5).join('; ')})`)
}

/** Retractions pass unchecked: they may carry a key alone, and can only remove a row that fitted. */
export function checkRows(steps: readonly Step[], schema: RowSchema): void {
  for (const { isAdd, row } of steps) if (isAdd) parseBySchema(schema, objectOf(row))
}
