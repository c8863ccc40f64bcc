import { type RowObject, stringifyValue } from '../../changelog/values.ts'
import type { MatchSetting } from '../../materializer/settings.ts'
import { readable } from '../letters.ts'
import { bytesOf, type TestMessage } from '../messages.ts'
import type { Remedy } from './remedy.ts'

const LONGEST_PART = 300

export interface Ending {
  /** Each with its topic, partition and offset, and ready for `replay`. */
  readonly messages: readonly TestMessage[]
  /** The key's row after them. */
  readonly row: RowObject | undefined
}

/** The fewest messages that were found to give a key one row in the order given, and another in another order. */
export interface Divergence {
  readonly sink: string
  readonly match: MatchSetting
  readonly key: RowObject
  /** With `runs: 1`, this finds it again. */
  readonly seed: number
  /** How many keys differed before any message was left out. */
  readonly differingKeys: number
  readonly given: Ending
  readonly other: Ending
  readonly remedy: Remedy | undefined
  /** All of this, for people. */
  readonly report: string
}

export function reportOf({
  sink,
  match,
  key,
  seed,
  differingKeys,
  given,
  other,
  remedy,
}: Omit<Divergence, 'report'>): string {
  const keys = differingKeys === 1 ? '1 key differs' : `${differingKeys} keys differ`
  return [
    `The table of ${sink} depends on the order in which its partitions are read: with seed ${seed}, ${keys}.`,
    '',
    `In the order given, the key ${stringifyValue(key)} ends with ${rowText(given.row)}:`,
    ...given.messages.map(messageText),
    `In this order it ends with ${rowText(other.row)}:`,
    ...other.messages.map(messageText),
    '',
    ...(remedy ? remedyText(match, remedy) : NO_REMEDY),
  ].join('\n')
}

const NO_REMEDY = [
  'No other match that was tried makes the two orders agree. Either two rows that are live at once have this key, and',
  "then the sink's key needs another column, or a row's add and its retraction are on different partitions, and then",
  'the topic must be partitioned by the upstream key.',
]

function remedyText(asSet: MatchSetting, { match, unmatched, row }: Remedy): string[] {
  const columns = unmatched ? ` and columns: { unmatched: ${settingText(unmatched)} }` : ''
  return [
    unmatched
      ? `Retractions differ from their rows in ${unmatched.join(', ')}, so they do not match them.`
      : `match: ${settingText(asSet)} is wrong for these messages.`,
    `With match: ${settingText(match)}${columns}, both orders end with ${rowText(row)}.`,
  ]
}

function settingText(setting: MatchSetting): string {
  return typeof setting === 'string' ? setting : `[${setting.join(', ')}]`
}

function rowText(row: RowObject | undefined): string {
  return row ? shortened(stringifyValue(row)) : 'no row'
}

function messageText({ topic, partition, offset, key, value }: TestMessage): string {
  const text = (part: unknown): string => {
    const shown = readable(bytesOf(part))
    return Buffer.isBuffer(shown) ? `<${shown.length} bytes>` : shortened(shown ?? 'null')
  }
  return `  ${topic}:${partition}:${offset}  ${key ? `${text(key)}  ` : ''}${text(value)}`
}

function shortened(text: string): string {
  return text.length > LONGEST_PART ? `${text.slice(0, LONGEST_PART)}...` : text
}
