import { parseValue, type RowObject, stringifyValue } from '../changelog/values.ts'
import { whyUnmatched } from '../dashboard/wording.ts'
import { type Explanation, explainKey, isBlank, latestUnmatched, type UnmatchedRetraction } from '../service/explain.ts'
import { keyFactsOf, keysFromText } from '../service/key-values.ts'
import { UpsinkError } from '../support/errors.ts'
import { harmless } from './harmless.ts'
import { print } from './output.ts'
import { withStoredReplay } from './stored-replay.ts'
import { countOf, textTable } from './text-table.ts'

interface Options {
  readonly config: string
  readonly state?: string
  readonly limit?: number
  readonly json?: boolean
}

type Unmatched = UnmatchedRetraction & { readonly key?: RowObject | null }
/** Of one key, or the unmatched retractions of all. */
type Answer = Explanation | Unmatched[]

const SHOWN_ROWS = 20

export async function explain(words: string[], { config, state, json, ...options }: Options): Promise<void> {
  const limit = options.limit ?? (json ? undefined : SHOWN_ROWS)
  const show = (answer: Answer): Promise<void> => print(json ? `${stringifyValue(answer)}\n` : describe(answer))
  if (state !== undefined) return explainReplay(state, words, limit, show)
  const [sink, ...key] = words
  if (sink === undefined)
    throw new UpsinkError('CONFIG', "Name a sink and a key, or give a replay's --state and a key.")
  await (await import('./service-client.ts')).withService(config, sink, async (client) => {
    const answer = await client.line('GET', [sink, key.length === 0 ? 'unmatched' : 'history'], { key, limit })
    await show(parseValue(Buffer.from(answer)) as unknown as Answer)
  })
}

function explainReplay(
  dir: string,
  words: string[],
  limit: number | undefined,
  show: (answer: Answer) => Promise<void>,
): Promise<void> {
  return withStoredReplay(dir, async (table) => {
    if (words.length === 0) return show(await latestUnmatched(table, limit))
    const facts = keyFactsOf(table.catalog)
    if (!facts) throw new UpsinkError('CONFIG', `The replay in ${dir} has stored no change yet.`)
    // A replay's state has one sink, so a name before the key says nothing.
    const texts = words.length === facts.shape.key.length + 1 ? words.slice(1) : words
    const keys = keysFromText(facts, texts, false)
    const readings = await Promise.all(keys.map((key) => explainKey(table, key, limit)))
    await show(readings.find((reading) => !isBlank(reading)) ?? readings[0])
  })
}

function describe(answer: Answer): string {
  if (Array.isArray(answer)) return describeUnmatched(answer)
  const { key, match, liveRowCount, liveRows, unmatchedRetractions } = answer
  const subject = `The key ${harmless(stringifyValue(key))}`
  const cut = liveRows.length < liveRowCount ? ` These are the newest ${liveRows.length}; --limit shows more.` : ''
  const verdict =
    liveRowCount === 0
      ? `${subject} has no row: none was added, or all were retracted.`
      : `${subject} has ${countOf(liveRowCount, 'live row')}${liveRowCount > 1 ? ', and shows the one that was added last' : ''}.${cut}`
  const hasTimes = liveRows.some(({ sourceTime }) => sourceTime)
  const rows = liveRows.toReversed().map(({ isVisible, position, sourceTime = '', row }) => ({
    STATE: isVisible ? 'visible' : 'hidden',
    'ADDED BY': position,
    ...(hasTimes && { 'SOURCE TIME': sourceTime }),
    ROW: stringifyValue(row),
  }))
  const sections = [`${verdict}\n`, textTable(rows), describeUnmatched(unmatchedRetractions), advice(match, answer)]
  return sections.filter(Boolean).join('\n')
}

function describeUnmatched(notes: readonly Unmatched[]): string {
  if (notes.length === 0) return 'No recent retraction went unmatched.\n'
  const lines = notes.map((note) => ({
    TIME: note.time,
    POSITION: note.position,
    ...(note.key !== undefined && { KEY: note.key ? stringifyValue(note.key) : '-' }),
    WHY: whyUnmatched(note, stringifyValue),
  }))
  return `Recent retractions that matched no row, the newest first:\n\n${textTable(lines)}`
}

function advice(match: Explanation['match'], { unmatchedRetractions }: Explanation): string {
  if (match !== 'row' || unmatchedRetractions.every(({ nearest }) => nearest === undefined)) return ''
  return `Under match: row, a retraction must repeat every column of its row. If it was meant for that row, set match
to the columns that tell rows apart, or list those that vary in columns.unmatched, and rebuild.\n`
}
