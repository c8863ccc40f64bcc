import { z } from 'zod'
import { destinationSchema } from '../../connectors/destinations-config.ts'
import { checkFormatOptions, formatOptionsShape } from '../../connectors/formats/config.ts'
import { topicName } from '../../connectors/kafka/config.ts'
import { DEFAULT_THRESHOLDS } from '../../strategies/adaptive.ts'
import { STRATEGY_NAMES, type StrategySettings } from '../../strategies/index.ts'
import { partitionedByKeySchema } from '../cluster/routing/config.ts'
import { mapSchema } from '../map/config/schema.ts'
import { sinkName, sourceName } from '../materializer/settings.ts'
import type { RowOperator, RowSchema } from '../normalize/user-stages.ts'
import { DEFAULT_FLOOD_COUNT } from '../pipeline/dead-letters.ts'
import { segmentsSchema } from '../segments/config.ts'
import { duration, plainName } from './units.ts'

function distinctList<Item extends z.ZodType<string, string>>(item: Item, what: string) {
  return z
    .array(item, `expected a list of ${what}s, such as [a, b]`)
    .min(1, `expected at least one ${what}`)
    .refine((items) => new Set(items).size === items.length, `a ${what} is named twice`)
    .readonly()
}

const columnName = z.string().min(1, "expected a column's name")
const columnList = distinctList(columnName, 'column')
const strategyName = z.enum(STRATEGY_NAMES)

const strategy = z
  .union(
    [
      strategyName,
      z.strictObject({
        type: strategyName,
        high: z.int().min(2).optional().describe('ADAPTIVE: the number of rows at which a key moves to MAP'),
        low: z.int().min(1).optional().describe('ADAPTIVE: the number of rows at which it moves back to VALUE'),
      }),
    ],
    `expected one of ${STRATEGY_NAMES.join(', ')}, or { type: ADAPTIVE, high: 50, low: 40 }`,
  )
  .transform((given, context): StrategySettings => {
    const { type, high, low } = typeof given === 'string' ? { type: given, high: undefined, low: undefined } : given
    const refuse = (message: string): void => context.addIssue({ code: 'custom', message })
    const ratio = DEFAULT_THRESHOLDS.low / DEFAULT_THRESHOLDS.high
    const settings = {
      type,
      high: high ?? DEFAULT_THRESHOLDS.high,
      low: low ?? Math.floor((high ?? DEFAULT_THRESHOLDS.high) * ratio),
    }
    if (type !== 'ADAPTIVE' && (high ?? low) !== undefined) refuse('high and low apply only to ADAPTIVE')
    else if (settings.low >= settings.high) refuse(`low (${settings.low}) must be below high (${settings.high})`)
    return settings
  })

const columns = z.strictObject({
  pick: columnList.optional().describe("The source's columns to keep; by default all"),
  drop: columnList.optional().describe("The source's columns to leave out"),
  rename: z.record(columnName, columnName).optional().describe("From the source's name to the sink's"),
  unmatched: columnList.optional().describe('Columns that match: row does not compare, such as a processing time'),
})

const sinkShape = z.strictObject({
  source: z
    .strictObject({
      topics: distinctList(topicName, 'topic').describe('The changelog topics'),
      tables: distinctList(z.string().min(1), 'table')
        .optional()
        .describe('The source tables to keep; * is a wildcard'),
      'partitioned-by-key': partitionedByKeySchema.optional(),
      ...formatOptionsShape,
    })
    .superRefine(checkFormatOptions)
    .describe('Where the messages come from, and how they are written'),
  key: columnList.optional().describe("The table's key; by default the one that the messages name"),
  match: z
    .union([z.enum(['row', 'key']), columnList], 'expected row, key, or a list of columns')
    .optional()
    .describe('Which rows are the same row; by default what suits the format'),
  strategy: strategy.prefault('ADAPTIVE').describe("How a key's history lies in the state"),
  ttl: duration
    .refine((ms) => ms > 0, 'expected more than zero; leave ttl out to keep hidden rows for good')
    .optional()
    .describe('How long a hidden row is kept'),
  columns: columns
    .default({})
    .describe("pick, drop and the left side of rename use the source's names; all else uses the sink's"),
  'on-error': z.enum(['stop', 'dead-letter']).default('stop').describe('What a bad message does'),
  'dead-letters': z
    .strictObject({
      topic: topicName.optional().describe('A topic that each dead letter is sent to as well'),
      flood: z
        .int()
        .min(1)
        .default(DEFAULT_FLOOD_COUNT)
        .describe('How many, beyond one in ten messages, stop the sink'),
    })
    .prefault({})
    .describe('What becomes of the messages that on-error: dead-letter keeps'),
  map: mapSchema.optional().describe("Keeps the table in a map, with Hazelcast's options"),
  segments: segmentsSchema.optional().describe('Keeps history, for as-of reads, diffs and scans of one moment'),
  destinations: z.record(plainName, destinationSchema).optional().describe('What is kept in step with the table'),
  operators: z
    .array(z.custom<RowOperator>((given) => typeof given === 'function', 'expected an RxJS operator (library only)'))
    .min(1)
    .readonly()
    .optional()
    .describe('RxJS operators that each change passes through'),
  schema: z
    .custom<RowSchema>(
      (given) => typeof (given as RowSchema)?.safeParse === 'function',
      'expected a zod schema (library only)',
    )
    .optional()
    .describe('A zod schema that each added row must fit'),
})

type Sink = z.output<typeof sinkShape>

function checkColumns(sink: Sink, context: z.RefinementCtx): void {
  const refuse = (path: string[], message: string): void => context.addIssue({ code: 'custom', path, message })
  const { pick, drop, rename = {}, unmatched } = sink.columns
  const isKept = (column: string): boolean => (pick?.includes(column) ?? true) && !drop?.includes(column)
  if (pick && drop) refuse(['columns', 'drop'], 'give pick or drop, not both')
  const targets = Object.values(rename)
  if (new Set(targets).size < targets.length) refuse(['columns', 'rename'], 'two columns get the same name')
  for (const column of Object.keys(rename).filter((name) => !isKept(name))) {
    refuse(['columns', 'rename', column], 'this column is not kept')
  }
  if (unmatched && sink.match !== 'row' && (sink.match || sink.source.format !== 'changelog-json')) {
    refuse(['columns', 'unmatched'], 'unmatched needs match: row')
  }
  if (sink.source['partitioned-by-key'] && !sink.key)
    refuse(['source', 'partitioned-by-key'], 'partitioned-by-key needs the sink to name its key')
  // Operators may add any column.
  if (sink.operators) return
  for (const [setting, names] of [
    ['key', sink.key],
    ['match', sink.match],
  ] as const) {
    for (const name of typeof names === 'object' ? names : []) {
      const column = sourceName(sink.columns, name)
      const renamed = sinkName(sink.columns, column)
      if (renamed !== name) refuse([setting], `the column ${name} is renamed, so call it ${renamed} here`)
      else if (!isKept(column)) refuse([setting], `the column ${name} is not kept`)
    }
  }
}

export const sinkSchema = sinkShape.superRefine((sink, context) => {
  checkColumns(sink, context)
  if (!sink.key && sink.source.format === 'changelog-json') {
    context.addIssue({ code: 'custom', path: ['key'], message: 'changelog-json names no key, so the sink must' })
  }
})
