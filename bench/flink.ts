import { JAVA_LAUNCHER } from '../test/services/process.ts'
import type { Input } from './input.ts'
import { measure, type Timing } from './processes.ts'
import type { Kind, Shape } from './shapes.ts'
import type { Spelling } from './spellings.ts'
import { javaPeer, type Stage } from './stage.ts'

/** Runs the warm-up and then the input in one JVM, and gives the second job's own time. */
export async function runFlink(stage: Stage, warmUp: Input, input: Input): Promise<Timing> {
  const { job, shape, backend, workload } = stage.options
  const [warmUpOutput, output] = [await stage.addOutput(), await stage.addOutput()]
  const properties = {
    dir: stage.dir,
    brokers: stage.brokers,
    jdbc: `jdbc:postgresql://127.0.0.1:${stage.postgres?.port}/postgres?user=postgres&reWriteBatchedInserts=true`,
    backend,
    // Each workload gets the strategy that is fastest on it.
    strategy: workload.depth > 1 ? 'ADAPTIVE' : 'LEGACY',
    format: input.spelling.format,
    schema: input.spelling.hasSchema === true,
    columns: columnsOf(shape, input.spelling),
    key: shape.key.map((name) => `\`${name}\``).join(', '),
  }
  const source = ({ name, file }: Input): string => (job === 'file' ? file : name)
  const { printed, peakMiB } = await measure(JAVA_LAUNCHER, [
    javaPeer('flink'),
    '-Xmx4g',
    ...Object.entries(properties).map(([name, value]) => `-D${name}=${value}`),
    ...['FlinkJob', job, source(warmUp), warmUpOutput, source(input), output],
  ])
  if (job !== 'file') await stage.checkOutput('Flink', output, input)
  return { durationMs: Number(printed), peakMiB }
}

function columnsOf({ key, columns }: Shape, { hasSchema, format }: Spelling): string {
  const types: Record<Kind, string> = {
    long: 'BIGINT',
    string: 'STRING',
    decimal: 'STRING',
    date: hasSchema ? 'INT' : 'STRING',
    timestamp: hasSchema ? 'BIGINT' : 'STRING',
    nested: format === 'canal-json' ? 'STRING' : 'ROW<address ROW<street STRING, zip BIGINT>, tags ARRAY<STRING>>',
  }
  return columns
    .map(({ name, kind }) => `\`${name}\` ${types[kind]}${key.includes(name) ? ' NOT NULL' : ''}`)
    .join(', ')
}
