import { z } from 'zod'
import { checkForwarding } from '../../connectors/destinations-check.ts'
import { forwardingSchema } from '../../connectors/destinations-config.ts'
import { hazelcastSchema } from '../../connectors/hazelcast/config.ts'
import { kafkaConnectionSchema } from '../../connectors/kafka/config.ts'
import { wanTargetsSchema } from '../../connectors/upsink/config.ts'
import { clusterSchema } from '../cluster/config.ts'
import { coordinationSchema } from '../coordination/config.ts'
import { quorumsSchema } from '../map/config/quorum.ts'
import { mapsSchema } from '../map/config/schema.ts'
import { segmentCachesProblem, segmentCachesSchema } from '../segments/config.ts'
import { serverSchema } from '../server/config.ts'
import { DEFAULT_BUDGET_BYTES, MOST_BUDGET_BYTES } from '../state/memory-budget.ts'
import { LOG_LEVELS } from '../support/log.ts'
import { sinkSchema } from './sink-schema.ts'
import { plainName, size } from './units.ts'

const kafkaSchema = kafkaConnectionSchema.extend({
  group: plainName.default('upsink').describe("A sink's consumer group is this, a dot, and the sink's name"),
})

export const configShape = z.strictObject({
  state: z
    .strictObject({
      dir: z.string().min(1).default('./data').describe("The folder for all sinks' state"),
      memory: size
        .refine((bytes) => bytes > 0 && bytes <= MOST_BUDGET_BYTES, 'expected more than nothing, and at most 16GiB')
        .default(DEFAULT_BUDGET_BYTES)
        .describe('The one memory budget of the process'),
      'segment-caches': segmentCachesSchema
        .prefault({})
        .describe("The limits of the caches that all sinks' segments share"),
    })
    .prefault({}),
  kafka: kafkaSchema
    .default(() => ({ ...kafkaSchema.parse({ brokers: ['localhost:9092'] }), brokers: [] }))
    .describe('The cluster that sinks read from'),
  server: serverSchema.optional(),
  cluster: clusterSchema.prefault({}),
  quorum: quorumsSchema.optional().describe("The rules that maps' quorum-ref names"),
  hazelcast: hazelcastSchema.optional().describe('The cluster of the maps with engine: hazelcast'),
  coordination: coordinationSchema.prefault({}),
  log: z
    .strictObject({
      level: z.enum(LOG_LEVELS).default('info').describe('The least that is logged, as JSON lines on standard error'),
    })
    .prefault({}),
  forwarding: forwardingSchema.optional(),
  'wan-replication': wanTargetsSchema.optional().describe("The other sites that maps' wan-replication-ref names"),
  sinks: z.record(plainName, sinkSchema).default({}).describe('The tables, by name'),
  maps: mapsSchema.default({}).describe('Writable maps that no sink feeds, by name'),
})

/** A config as users write it. */
export type Config = z.input<typeof configShape>
export type ParsedConfig = z.output<typeof configShape> & {
  /** The folder that modules' paths start from. */
  readonly baseDir: string
}

export interface Problem {
  readonly path: readonly PropertyKey[]
  readonly message: string
  /** The type that the value should have had, if that is the problem. */
  readonly expected?: string
}

function problemsOf(issue: z.core.$ZodIssue): Problem[] {
  const { path } = issue
  if (issue.code === 'unrecognized_keys')
    return issue.keys.map((key) => ({ path: [...path, key], message: UNKNOWN_KEY }))
  if (issue.code === 'invalid_key') return [{ path, message: issue.issues[0].message }]
  if (issue.code === 'invalid_union') {
    // A choice that fails only inside itself is the one that was meant.
    const meant = issue.errors.filter((inner) =>
      inner.every((one) => one.path.length > 0 || one.code === 'unrecognized_keys'),
    )
    if (meant.length === 1) return meant[0].flatMap((inner) => problemsOf({ ...inner, path: [...path, ...inner.path] }))
  }
  const message = issue.message
    .replace(/^Invalid (input|option): /, '')
    .replace(/, received undefined$/, ', but it is missing')
  return [{ path, message, expected: issue.code === 'invalid_type' ? issue.expected : undefined }]
}

const UNKNOWN_KEY = 'unknown key'
/** Looking behind a problem costs a copy of the config, and with this many there is enough to mend. */
const MOST_LOOKED_BEHIND = 100

function crossProblems(config: ParsedConfig): Problem[] {
  const problems: Problem[] = checkForwarding(config)
  const names = Object.keys(config.sinks)
  if (names.length > 0 && config.kafka.brokers.length === 0)
    problems.push({ path: ['kafka'], message: 'expected the brokers that the sinks read from, but it is missing' })
  const cachesProblem = segmentCachesProblem(config.state['segment-caches'], config.state.memory)
  if (cachesProblem) problems.push({ path: ['state', 'segment-caches'], message: cachesProblem })
  const taken = new Set<string>()
  const isTaken = (name: string): boolean => taken.size === taken.add(name.toLowerCase()).size
  for (const [name, sink] of Object.entries(config.sinks)) {
    if (isTaken(name)) {
      problems.push({
        path: ['sinks', name],
        message: "two sinks' names differ only in case, as their folders may not",
      })
    }
    const { topic } = sink['dead-letters']
    if (topic !== undefined && sink.source.topics.includes(topic)) {
      problems.push({ path: ['sinks', name, 'dead-letters', 'topic'], message: "this topic is the sink's own source" })
    }
  }
  for (const name of Object.keys(config.maps).filter(isTaken))
    problems.push({ path: ['maps', name], message: 'a sink or another map has this name, in one case or another' })
  return problems
}

/** A copy without what the path leads to. */
function without(value: unknown, [step, ...rest]: readonly PropertyKey[]): unknown {
  if (typeof value !== 'object' || value === null || !Object.hasOwn(value, step)) return value
  const copy = Object.assign(Array.isArray(value) ? [] : {}, value) as Record<PropertyKey, unknown>
  if (rest.length === 0) delete copy[step]
  else copy[step] = without(copy[step], rest)
  return copy
}

/** Checks that span settings run only on values that have their shape, so they get a copy with the misshapen parts cut out. */
function hiddenProblems(given: unknown, found: readonly Problem[]): Problem[] {
  const known = found
    .filter(({ message }) => message === UNKNOWN_KEY)
    .reduce((rest, { path }) => without(rest, path), given)
  const problems = configShape.safeParse(known).error?.issues.flatMap(problemsOf) ?? []
  const sound = problems.reduce((rest, { path }) => without(rest, path.slice(0, path[0] === 'sinks' ? 2 : 1)), known)
  const isCut = (section: string): boolean => problems.some(({ path }) => path[0] === section)
  const rest = configShape.safeParse(sound).data
  const spanning = rest && !isCut('forwarding') ? crossProblems({ ...rest, baseDir: '.' }) : []
  return [
    ...problems,
    ...spanning
      .filter(({ path }) => !isCut(String(path[0])) || path[0] === 'sinks')
      .filter(({ path }) => !(isCut('sinks') && path[0] === 'forwarding')),
  ]
}

/** Gives the config with its defaults, or every problem that it has. */
export function checkConfig(
  given: unknown,
  baseDir = process.cwd(),
): { config: ParsedConfig } | { problems: Problem[] } {
  const { data, error } = configShape.safeParse(given)
  if (data) {
    const config = { ...data, baseDir }
    const problems = crossProblems(config)
    if (Object.keys({ ...data.sinks, ...data.maps }).length === 0)
      problems.push({ path: ['sinks'], message: 'expected at least one sink, and kafka.brokers for it to read from' })
    return problems.length > 0 ? { problems } : { config }
  }
  const found = error.issues.flatMap(problemsOf)
  const all = found.length > MOST_LOOKED_BEHIND ? found : [...found, ...hiddenProblems(given, found)]
  return { problems: [...new Map(all.map((problem) => [describeProblem(problem), problem])).values()] }
}

export function describeProblem({ path, message }: Problem): string {
  // With no space after its colon, "password:secret" is one unknown key.
  const names = path.map((name) => String(name).replace(/([:=]).+/s, '$1...'))
  return path.length === 0 ? message : `${names.join('.')}: ${message}`
}
