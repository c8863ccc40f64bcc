import { guessKeyColumns } from '../../../connectors/formats/plain-keys.ts'
import type { RowObject } from '../../changelog/values.ts'
import { type MatchSetting, sinkName } from '../../materializer/settings.ts'
import { bytesOf } from '../messages.ts'
import type { Orders } from './orders.ts'
import { agreeOn, type Outcome, rowOf, type SinkConfig, type Trials } from './trial.ts'

/** Settings under which both orders give the key the same row. */
export interface Remedy {
  readonly match: MatchSetting
  /** For `columns.unmatched`. */
  readonly unmatched: readonly string[] | undefined
  readonly row: RowObject | undefined
}

export function settingsOf(sink: SinkConfig, { match, unmatched }: Partial<Remedy>): Partial<SinkConfig> {
  return { match, columns: { ...sink.columns, unmatched } }
}

/** Tries what could be meant instead: the format's default, whole rows, the messages' key, and all but some columns. */
export async function findRemedy(
  trials: Trials,
  { given, other }: Orders,
  key: string,
  asSet: Outcome,
): Promise<Remedy | undefined> {
  const { sink } = trials
  const run = (order: Orders['given'], candidate: Partial<Remedy>): Promise<Outcome> =>
    trials.run(order, settingsOf(sink, candidate), key)
  const keyBytes = bytesOf(given.find((message) => message.key)?.key)
  const messageKey = (keyBytes && guessKeyColumns(keyBytes))?.map((column) => sinkName(sink.columns, column))
  const candidates: Partial<Remedy>[] = [{}, { match: 'row' }, ...(messageKey ? [{ match: messageKey }] : [])]
  for (const candidate of candidates) {
    const [first, second] = [await run(given, candidate), await run(other, candidate)]
    const match = first.explanation?.match as MatchSetting | null | undefined
    // Settings under which the messages are refused agree on nothing that counts.
    if (!match || Math.max(first.deadLetters, second.deadLetters) > asSet.deadLetters) continue
    if (agreeOn(key, first, second)) return { match, unmatched: candidate.unmatched, row: rowOf(first, key) }
    const unmatched = candidate.match === 'row' && !candidate.unmatched && differingColumns(first)
    if (unmatched && unmatched.length > 0) candidates.push({ match: 'row', unmatched })
  }
  return undefined
}

/** Those in which a retraction differed from the row that it came nearest to matching. */
function differingColumns({ explanation }: Outcome): string[] {
  const misses = (explanation?.unmatchedRetractions ?? []).filter(({ differences }) => differences.length > 0)
  const [nearest] = misses.toSorted((a, b) => a.differences.length - b.differences.length)
  return nearest?.differences.map(({ column }) => column) ?? []
}
