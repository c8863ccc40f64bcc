import fc from 'fast-check'
import { expect, test } from 'vitest'
import { changeCells } from '../../src/cli/change-cells.ts'
import { createProgram } from '../../src/cli/program.ts'
import { rowCells, TextTable } from '../../src/cli/text-table.ts'

test('columns line up, numbers keep every digit, and a new column brings the heading again', () => {
  const table = new TextTable()
  const first = [
    '{"id":9007199254740993,"name":"寿司","n":1.10}',
    '{"id":2,"name":"null","n":null}',
    '{"id":3,"name":""}',
  ]
  expect(table.format(first.map(rowCells)).split('\n')).toEqual([
    '              id  name       n',
    '9007199254740993  寿司    1.10',
    '               2  "null"  null',
    '               3  ""',
    '',
  ])
  expect(table.format([rowCells('{"id":4}')])).toBe('               4\n')
  expect(table.format([rowCells('{"tags":[1]}')])).toMatch(/^ +id +name +n +tags\n +\[1\]\n$/)
})

test("no text of a user's, as a name or a value, reaches the terminal as a control", () => {
  const text = fc.string({ unit: fc.constantFrom(...'a \n\r\t\0\x07\x1b[\x7f\x9b\u202e\u2066\u2028é😀') })
  const property = fc.property(text, text, (name, value) => {
    const lines = new TextTable().format([rowCells(JSON.stringify({ [name]: value, nested: [value] }))])
    expect(lines).toMatch(/^([ -~é😀]*\n){2}$/u)
  })
  fc.assert(property, { seed: 1 })
})

test('an update shows the columns that changed', () => {
  const line = '{"key":{"id":1},"previous":{"id":1,"a":"1","b":2},"row":{"id":1,"a":1,"c":null}}'
  expect(Object.fromEntries(changeCells(line))).toEqual({
    CHANGE: 'update',
    KEY: '{"id":1}',
    ROW: 'a: "1" -> 1, c: missing -> null, b: 2 -> missing',
  })
})

test("every command's help has examples, whose options exist", () => {
  for (const command of createProgram().commands) {
    let help = ''
    command.configureOutput({ writeOut: (text) => (help += text) }).outputHelp()
    const examples = help.split('Examples:')[1] ?? ''
    expect(examples).toContain(`upsink ${command.name()}`)
    const own = examples.split(/\n|\|/).filter((line) => line.includes(`upsink ${command.name()}`))
    for (const flag of own.join(' ').match(/(?<= )--[a-z-]+/g) ?? [])
      expect(command.options.map(({ long }) => long)).toContain(flag)
  }
})
