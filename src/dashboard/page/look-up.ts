import type { Explanation } from '../../service/explain.ts'
import type { SinkStatus } from '../../service/sink.ts'
import { jsonOf, read } from './api.ts'
import { byId, type Content, code, count, element, problem, show, state, table } from './elements.ts'
import { UNMATCHED_COLUMNS } from './panels.ts'

const SHOWN_ROWS = 50

/** The form with a field for each key column, and the history that it finds. */
export class LookUp {
  readonly #form = byId<HTMLFormElement>('look-up')
  #sink = ''
  #columns: readonly string[] = []
  #inputs: HTMLInputElement[] = []
  /** Only the answer to the latest question is shown. */
  #questions = 0

  constructor() {
    this.#form.addEventListener('submit', (event) => {
      event.preventDefault()
      void this.#ask()
    })
  }

  turnTo({ name, key }: SinkStatus): void {
    const columns = key ?? []
    if (name === this.#sink && String(columns) === String(this.#columns)) return
    this.#sink = name
    this.#columns = columns
    this.#inputs = columns.map(() => element('input', ''))
    this.#questions++
    const fields = columns.map((column, i) => element('label', '', column, this.#inputs[i]))
    const ending = key ? element('button', '', 'Look up') : element('p', 'quiet', 'The key is not known yet.')
    this.#form.replaceChildren(...fields, ending)
    show('history')
  }

  find(key: object): void {
    for (const [i, column] of this.#columns.entries()) {
      const value = (key as Record<string, unknown>)[column]
      this.#inputs[i].value = typeof value === 'string' ? value : jsonOf(value)
    }
    this.#form.scrollIntoView({ block: 'center' })
    void this.#ask()
  }

  async #ask(): Promise<void> {
    const question = ++this.#questions
    const keys = this.#inputs.map(({ value }) => ['key', value])
    const query = new URLSearchParams([...keys, ['limit', String(SHOWN_ROWS)]])
    const answer = await read<Explanation>([this.#sink, 'history'], `?${query}`).then(describe, (error: Error) => [
      problem(error.message),
    ])
    if (question === this.#questions) show('history', ...answer)
  }
}

function describe({ key, liveRowCount, liveRows, unmatchedRetractions }: Explanation): Content[] {
  const rows = table(liveRows.toReversed(), `The key ${jsonOf(key)} has no row.`, [
    { title: 'State', cell: ({ isVisible }) => state(isVisible ? 'visible' : 'hidden') },
    { title: 'Added by', cell: ({ position }) => code(position) },
    { title: 'Row', kind: 'long', cell: ({ row }) => code(jsonOf(row)) },
  ])
  const leftOut = liveRowCount - liveRows.length
  return [
    rows,
    ...(leftOut > 0 ? [element('p', 'quiet', `And ${count(leftOut)} older.`)] : []),
    table(unmatchedRetractions, 'No recent retraction of this key went unmatched.', UNMATCHED_COLUMNS),
  ]
}
