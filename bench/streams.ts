import { join } from 'node:path'
import { JAVA_LAUNCHER } from '../test/services/process.ts'
import type { Input } from './input.ts'
import { measure, type Timing } from './processes.ts'
import { javaPeer, type Stage } from './stage.ts'

/** Runs the warm-up and then the input in one JVM, and gives the second job's own time. */
export async function runStreams(stage: Stage, warmUp: Input, input: Input): Promise<Timing> {
  const [warmUpOutput, output] = [await stage.addOutput(), await stage.addOutput()]
  const { printed, peakMiB } = await measure(JAVA_LAUNCHER, [
    ...[javaPeer('streams'), '-Xmx2g', 'StreamsJob', stage.brokers, join(stage.dir, `${output}-streams`)],
    ...[warmUp.name, warmUpOutput, String(warmUp.rowImages)],
    ...[input.name, output, String(input.rowImages)],
  ])
  await stage.checkOutput('Kafka Streams', output, input)
  return { durationMs: Number(printed), peakMiB }
}
