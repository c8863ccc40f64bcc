import type { TableShape } from '../../src/changelog/columns.ts'
import { UpsinkError } from '../../src/support/errors.ts'
import { BEGIN, layoutLock } from './bookkeeping.ts'
import { type Column, type Layout, type Place, readLayout } from './catalog.ts'
import { conversion, fittingType, UNDECIDED } from './column-types.ts'
import { afterSchemaChange } from './errors.ts'
import { nameProblem, quoteName } from './names.ts'
import type { Session } from './sessions.ts'

/** The columns that some rows have, each with the kinds of its values. */
export type Survey = ReadonlyMap<string, number>

/** Starts writing a column, or changes its type. `madeAs` is null for a column that is not upsink's to change. */
interface Step {
  readonly name: string
  readonly column: Column | undefined
  readonly madeAs: string | null
}

const sqlType = (madeAs: string): string => (madeAs === UNDECIDED ? 'text' : madeAs)

/** What must change before the table can take the surveyed rows. */
export function planMigration(layout: Layout | undefined, survey: Survey, table: TableShape): Step[] {
  const columns = new Map(layout?.columns.map((column) => [column.name, column]))
  return [...survey].flatMap(([name, kinds]): Step[] => {
    const column = columns.get(name)
    if (column && !column.isWritten) return [{ name, column, madeAs: null }]
    // A column whose type someone else has changed is theirs from then on.
    if (column && (column.madeAs === null || sqlType(column.madeAs) !== column.type)) return []
    const madeAs = fittingType(column?.madeAs ?? UNDECIDED, table.types.get(name), kinds)
    return madeAs === column?.madeAs ? [] : [{ name, column, madeAs }]
  })
}

/** Creates the table, or adds and widens columns. It plans again under the lock, since another lane may have been first. */
export async function migrate(session: Session, place: Place, survey: Survey, table: TableShape): Promise<void> {
  // While ALTER TABLE waits for a long reader, every other reader waits behind it.
  await session.rows(
    `${BEGIN}; ${layoutLock(place.qualified, 'alone')}; SET LOCAL lock_timeout = '3s'; SET LOCAL TimeZone = 'UTC'`,
  )
  const layout = await readLayout(session, place)
  const steps = planMigration(layout, survey, table)
  for (const { name } of steps) {
    const problem = nameProblem(name)
    if (problem) throw new UpsinkError('REJECTED', problem)
  }
  for (const statement of layout ? alterations(place, steps) : [creation(place, steps, table)]) {
    await session.rows(statement).catch((error) => Promise.reject(afterSchemaChange(error, statement.slice(0, 300))))
  }
  await session.rows(
    `INSERT INTO ${place.columns} SELECT to_regclass($1), unnest($2::text[]), unnest($3::text[])
     ON CONFLICT (relation, column_name) DO UPDATE SET made_as = excluded.made_as`,
    [place.qualified, steps.map(({ name }) => name), steps.map(({ madeAs }) => madeAs)],
  )
}

function creation(place: Place, steps: Step[], { key }: TableShape): string {
  const columns = steps.map(({ name, madeAs }) => `${quoteName(name)} ${sqlType(madeAs ?? UNDECIDED)}`)
  return `CREATE TABLE ${place.qualified} (${columns.join(', ')}, PRIMARY KEY (${key.map(quoteName).join(', ')}))`
}

function alterations(place: Place, steps: Step[]): string[] {
  const actions = steps.flatMap(({ name, column, madeAs }) => {
    if (madeAs === null || column?.type === sqlType(madeAs)) return []
    const [quoted, type] = [quoteName(name), sqlType(madeAs)]
    if (!column) return [`ADD COLUMN ${quoted} ${type}`]
    return [`ALTER COLUMN ${quoted} TYPE ${type} USING ${conversion(quoted, column.type, type)}`]
  })
  return actions.length > 0 ? [`ALTER TABLE ${place.qualified} ${actions.join(', ')}`] : []
}
