import { parseArgs } from 'node:util'
import { SHAPES, type Shape } from './shapes.ts'
import { SPELLINGS } from './spellings.ts'
import { WORKLOADS, type Workload } from './workloads.ts'

const JOBS = ['file', 'kafka', 'postgres', 'cluster', 'restart'] as const
const listed = (table: object): string => Object.keys(table).join('|')

export const USAGE = `Times upsink beside Flink, or Kafka Streams, on the same seeded changelog, in turns, and checks the tables.
Needs a JDK and Maven, and for the postgres job PostgreSQL's server. It starts all servers itself, on loopback.

  npm run bench -- JOB WORKLOAD [OPTION...]

JOB       file       replay --state, beside Flink SQL reading the file into a discarding sink
          kafka      topic to compacted topic, exactly once on both sides
          postgres   topic to table, beside Flink's JDBC sink
          cluster    as kafka, by one instance with cluster.enabled, beside Kafka Streams with exactly_once_v2
          restart    upsink alone: the time from a start after SIGKILL until /ready (wide has a million keys)
WORKLOAD  ${listed(WORKLOADS)}

  --format ${listed(SPELLINGS)}
             debezium is the bare envelope, envelope adds the source block, and schema the schema wrapper too.
             The Avro formats are for the kafka job, and run beside upsink itself reading the same rows as JSON.
  --shape ${listed(SHAPES)}
             The default is orders, or typed with --format schema.
  --match row|key      with key, no retraction comes late
  --messages 2000000   --runs 3   --seed 1   --strategy ADAPTIVE   --memory 512 (MiB)
  --backend rocksdb|hashmap   Flink's state
  --at-least RATIO     exit with 1 below this ratio

upsink is timed as a whole cold process. The peer's job is timed inside a JVM that an earlier job has warmed; Flink's start
still counts, so runs of under two million messages flatter upsink. Trust only ratios from one run.`

export interface Options {
  readonly job: (typeof JOBS)[number]
  /** Names the run in what is printed. */
  readonly title: string
  readonly workload: Workload
  readonly format: keyof typeof SPELLINGS
  readonly shape: Shape
  readonly match: 'row' | 'key'
  readonly messages: number
  readonly runs: number
  readonly seed: number
  readonly strategy: string
  readonly memory: string
  readonly backend: string
  readonly leastRatio: number
}

/** Throws for a call that makes no sense. */
export function parseOptions(args: string[]): Options {
  const text = { type: 'string' } as const
  const { values, positionals } = parseArgs({
    args,
    allowPositionals: true,
    options: {
      ...{ format: text, shape: text, match: text, messages: text, runs: text, seed: text },
      ...{ strategy: text, memory: text, backend: text, 'at-least': text },
    },
  })
  const job = oneOf('JOB', JOBS, positionals[0])
  const workloadName = oneOf('WORKLOAD', keysOf(WORKLOADS), positionals[1])
  const format = oneOf('--format', keysOf(SPELLINGS), values.format ?? 'debezium')
  const shape = oneOf('--shape', keysOf(SHAPES), values.shape ?? (format === 'schema' ? 'typed' : 'orders'))
  const match = oneOf('--match', ['row', 'key'] as const, values.match ?? 'row')
  const workload = WORKLOADS[workloadName]
  if (job === 'cluster' && (format !== 'debezium' || shape !== 'orders' || match !== 'row'))
    throw new Error('the Kafka Streams job takes only the default format, shape and match')
  if (job !== 'cluster' && !SPELLINGS[format].jobs.includes(job))
    throw new Error(`--format ${format} is for ${SPELLINGS[format].jobs}`)
  if (match === 'key' && workload.depth > 1) throw new Error('the deep workloads need --match row')
  if (job === 'postgres' && shape === 'nested') throw new Error("Flink's JDBC sink takes no nested values")
  const variants = [values.format, values.shape, values.match && `match ${match}`].filter(Boolean)
  return {
    job,
    title: [job, workloadName, ...variants].join(' '),
    workload: match === 'key' ? { ...workload, lateShare: 0 } : workload,
    format,
    shape: SHAPES[shape],
    match,
    messages: positive('--messages', values.messages ?? (job === 'restart' ? '1200000' : '2000000')),
    runs: positive('--runs', values.runs ?? '3'),
    seed: positive('--seed', values.seed ?? '1'),
    strategy: values.strategy ?? 'ADAPTIVE',
    memory: `${positive('--memory', values.memory ?? '512')}MiB`,
    backend: oneOf('--backend', ['rocksdb', 'hashmap'], values.backend ?? 'rocksdb'),
    leastRatio: values['at-least'] === undefined ? 0 : positive('--at-least', values['at-least']),
  }
}

function keysOf<Table extends object>(table: Table): (keyof Table & string)[] {
  return Object.keys(table) as (keyof Table & string)[]
}

function oneOf<Choice extends string>(name: string, choices: readonly Choice[], given: string | undefined): Choice {
  if (choices.includes(given as Choice)) return given as Choice
  throw new Error(`${name} must be one of ${choices.join(', ')}`)
}

function positive(name: string, given: string): number {
  if (Number(given) > 0) return Number(given)
  throw new Error(`${name} must be a number above zero`)
}
