import { parseRow } from '../changelog/json-reader.ts'
import { harmless } from './harmless.ts'
import { print } from './output.ts'

/** A line of a table: each column's name and its text. */
export type Cells = readonly (readonly [column: string, text: string])[]

/** A longer text is never cut, but pushes the rest of its own line to the right. */
const WIDEST_COLUMN = 100
const GAP = '  '
const NUMBER = /^-?\d[\d,]*(\.\d+)?([eE][+-]?\d+)?$/
const WIDE = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}\p{Emoji_Presentation}\u3000-\u303f\uff01-\uff60]/u

function widthOf(text: string): number {
  if (/^[ -~]*$/.test(text)) return text.length
  let width = 0
  for (const character of text) width += /[\p{Mn}\p{Cf}]/u.test(character) ? 0 : WIDE.test(character) ? 2 : 1
  return width
}

/** Lays out lines as they come. Its first lines set the columns, and the heading comes again when one is added. */
export class TextTable {
  readonly #columns = new Map<string, { width: number; isNumeric: boolean }>()

  format(lines: readonly Cells[]): string {
    const rows = lines.map((cells) => new Map(cells.map(([column, text]) => [column, harmless(text)])))
    const isNew = lines.some((cells) => cells.some(([column]) => !this.#columns.has(column)))
    for (const row of rows) for (const [name, text] of row) this.#fit(name, text)
    if (isNew) rows.unshift(new Map([...this.#columns.keys()].map((name) => [name, harmless(name)])))
    return rows.map((row) => this.#line(row)).join('')
  }

  #fit(name: string, text: string): void {
    const column = this.#columns.get(name) ?? { width: widthOf(harmless(name)), isNumeric: true }
    const width = widthOf(text)
    if (width <= WIDEST_COLUMN) column.width = Math.max(column.width, width)
    column.isNumeric &&= text === '' || text === 'null' || text === '-' || NUMBER.test(text)
    this.#columns.set(name, column)
  }

  #line(row: ReadonlyMap<string, string>): string {
    const texts = [...this.#columns].map(([name, { width, isNumeric }]) => {
      const text = row.get(name) ?? ''
      const padding = ' '.repeat(Math.max(0, width - widthOf(text)))
      return isNumeric ? padding + text : text + padding
    })
    return `${texts.join(GAP).trimEnd()}\n`
  }
}

export function textTable(lines: readonly Record<string, string>[]): string {
  return new TextTable().format(lines.map((line) => Object.entries(line)))
}

/** Prints pages of JSON lines as they are, or as a table of their cells. Gives their number. */
export async function printPages(
  pages: AsyncIterable<readonly string[]> | Iterable<readonly string[]>,
  cellsOf: ((line: string) => Cells) | undefined,
): Promise<number> {
  const table = new TextTable()
  let count = 0
  for await (const lines of pages) {
    await print(cellsOf ? table.format(lines.map(cellsOf)) : `${lines.join('\n')}\n`)
    count += lines.length
  }
  return count
}

/** The fields of a JSON object, each with its value as the JSON text that it came as, so that no number is rounded. */
export function fieldsOf(json: string): [name: string, json: string][] {
  const row = parseRow(Buffer.from(json))
  return row.names().map((name, field) => [name, row.valueJson(field)])
}

/** A string goes without its quotes, unless it would then pass for nothing or for another value. */
function cellText(json: string): string {
  if (!json.startsWith('"')) return json
  const text: string = JSON.parse(json)
  return /^(|null|true|false)$|^["\s]|\s$/.test(text) ? json : text
}

export function rowCells(json: string): Cells {
  return fieldsOf(json).map(([name, value]) => [name, cellText(value)])
}

export function formatCount(count: number | null | undefined): string {
  return count?.toLocaleString('en-US') ?? '-'
}

export function countOf(count: number, noun: string): string {
  return `${formatCount(count)} ${noun}${count === 1 ? '' : 's'}`
}
