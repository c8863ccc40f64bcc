import type { UnmatchedRetraction } from '../../service/explain.ts'
import type { SinkStatus } from '../../service/sink.ts'
import type { Overview } from '../overview.ts'
import { formatBytes, shareOf, troublesOf, whyUnmatched } from '../wording.ts'
import { jsonOf } from './api.ts'
import { type Column, type Content, code, count, element, problem, show, state, table, time } from './elements.ts'
import type { Trend } from './trend.ts'

export const UNMATCHED_COLUMNS: readonly Column<UnmatchedRetraction>[] = [
  { title: 'Time', cell: (note) => time(note.time) },
  { title: 'Retraction', cell: ({ position }) => code(position) },
  { title: 'Why it matched no row', kind: 'long', cell: (note) => whyUnmatched(note, jsonOf) },
]

export function showSinks(sinks: readonly SinkStatus[], chosen: string, trends: ReadonlyMap<string, Trend>): void {
  const link = ({ name }: SinkStatus): Content => {
    const anchor = Object.assign(element('a', '', name), { href: `#${name}` })
    if (name === chosen) anchor.setAttribute('aria-current', 'true')
    return anchor
  }
  const figure = (title: string, of: (sink: SinkStatus) => number | null | undefined): Column<SinkStatus> => ({
    title,
    kind: 'number',
    cell: (sink) => count(of(sink)),
  })
  show(
    'sinks',
    table(sinks, '', [
      { title: 'Sink', cell: link },
      { title: 'Status', cell: ({ status }) => state(status) },
      figure('Messages a second', ({ name }) => trends.get(name)?.rates.at(-1)),
      figure('Lag', ({ lag }) => lag),
      figure('Rows', ({ counters }) => counters?.rows),
      figure('Hidden rows', ({ counters }) => counters && counters.liveRows - counters.rows),
      figure('Unmatched', ({ counters }) => counters?.unmatchedRetractions),
      figure('Dead letters', ({ counters }) => counters?.deadLetters),
    ]),
  )
}

export function showStatus(sink: SinkStatus): void {
  const { name, key, match, strategy, destinations = {} } = sink
  const settings = [
    key && `key ${key.join(', ')}`,
    match && `match ${[match].flat().join(', ')}`,
    strategy,
    shareOf(sink),
  ]
  show('sink-name', name)
  show('sink-settings', settings.filter(Boolean).join(' · '))
  const backlogs = Object.entries(destinations).map(([destination, status]) => ({ destination, ...status }))
  show('problems', ...troublesOf(sink).map(problem))
  show(
    'backlogs',
    table(backlogs, 'This sink has no destinations here.', [
      { title: 'Destination', cell: ({ destination }) => destination },
      { title: 'State', cell: (status) => state(status.state) },
      { title: 'Delivery', cell: ({ qos }) => qos },
      { title: 'Commits behind', kind: 'number', cell: ({ backlog }) => count(backlog.commits) },
      { title: 'Backlog', kind: 'number', cell: ({ backlog }) => formatBytes(backlog.bytes) },
      { title: 'Written', kind: 'number', cell: ({ counters }) => count(counters.written) },
      { title: 'Failures', kind: 'number', cell: ({ counters }) => count(counters.failures) },
    ]),
  )
}

/** Without an overview, each of its panels says why. */
export function showOverview(overview: Overview | string, lookUp: (key: object) => void): void {
  if (typeof overview === 'string') {
    for (const id of ['history-sizes', 'longest-keys', 'unmatched', 'dead-letters'])
      show(id, element('p', 'quiet', overview))
    return
  }
  const { sizes, longestKeys, unmatched, deadLetters } = overview
  const keyButton = ({ key }: { key: object | null }): Content =>
    key ? Object.assign(element('button', 'link', code(jsonOf(key))), { onclick: () => lookUp(key) }) : '–'
  const keyColumn = { title: 'Key', kind: 'long', cell: keyButton } as const
  show('history-sizes', sizesTable(sizes))
  show(
    'longest-keys',
    table(longestKeys, sizes ? 'No key has more than one live row.' : 'Counting…', [
      keyColumn,
      { title: 'Live rows', kind: 'number', cell: ({ liveRows }) => count(liveRows) },
    ]),
  )
  show('unmatched', table<(typeof unmatched)[number]>(unmatched, 'None.', [keyColumn, ...UNMATCHED_COLUMNS]))
  show(
    'dead-letters',
    table(deadLetters, 'None.', [
      { title: 'Time', cell: (letter) => time(letter.time) },
      { title: 'From', cell: ({ from }) => code(from) },
      { title: 'Cause', kind: 'long', cell: ({ cause }) => cause },
      { title: 'Message', kind: 'long', cell: ({ start }) => code(start) },
    ]),
  )
}

/** On a linear scale the few long histories, which are what matters, would not show. */
function sizesTable(sizes: Overview['sizes']): HTMLElement {
  const most = Math.max(1, ...(sizes ?? []).map(({ keys }) => keys))
  const bar = ({ keys }: { keys: number }): Content => {
    const made = element('div', 'bar')
    made.style.width = `${(100 * Math.log1p(keys)) / Math.log1p(most)}%`
    return made
  }
  return table(sizes ?? [], 'Counting…', [
    {
      title: 'Live rows',
      cell: ({ from, to }) =>
        to === null ? `${count(from)} or more` : from === to ? count(to) : `${count(from)} to ${count(to)}`,
    },
    { title: 'Keys', kind: 'number', cell: ({ keys }) => count(keys) },
    { title: 'On a logarithmic scale', cell: bar },
  ])
}
