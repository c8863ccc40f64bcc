import { expect, test } from 'vitest'
import { parseStartPoint } from '../../../connectors/kafka/reading/start-point.ts'

test.each<[string[], object, number | Date]>([
  [['start'], {}, 0],
  [['2026'], {}, 2026],
  [['a.b-c:1:7', 'a.b-c:2:0', '5'], { 'a.b-c:1': 7, 'a.b-c:2': 0 }, 5],
  [['2026-05-01T14:05:00'], {}, new Date('2026-05-01T14:05Z')],
  [['2026-05-01 14:05+02:00', 'in:0:3'], { 'in:0': 3 }, new Date('2026-05-01T12:05Z')],
  [['2026-05-01'], {}, new Date('2026-05-01T00:00Z')],
])('%j is a point to start from', (texts, offsets, rest) => {
  expect(parseStartPoint(texts)).toEqual({ offsets: new Map(Object.entries(offsets)), rest })
})

test.each([['-1'], ['May 1'], ['2026-02-30'], ['2026-05-01T25:00:00'], ['in:3'], ['start', '5'], ['in:0:1', 'in:0:2']])(
  '%s is refused',
  (...texts) => expect(() => parseStartPoint(texts)).toThrow(/^--to /),
)
