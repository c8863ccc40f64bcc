import { messageOf } from '../src/support/errors.ts'
import { runFlink } from './flink.ts'
import { type Options, parseOptions, USAGE } from './options.ts'
import type { Timing } from './processes.ts'
import { Stage } from './stage.ts'
import { runStreams } from './streams.ts'
import { restartUpsink, runUpsink } from './upsink.ts'

/** Gives the exit code. */
export async function main(args: string[]): Promise<number> {
  let options: Options
  try {
    options = parseOptions(args)
  } catch (error) {
    console.error(args.length === 0 || args.includes('--help') ? USAGE : `${messageOf(error)}\n\n${USAGE}`)
    return 2
  }
  const stage = new Stage(options)
  for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => stage.close().finally(() => process.exit(1)))
  try {
    await stage.open()
    if (options.job === 'restart') await timeRestarts(stage)
    else if ((await compare(stage)) < options.leastRatio) return 1
    return 0
  } catch (error) {
    console.error(messageOf(error))
    return 1
  } finally {
    await stage.close()
  }
}

async function compare(stage: Stage): Promise<number> {
  const { job, title, messages, seed, runs, backend } = stage.options
  const [peerName, runPeer] = job === 'cluster' ? ['Kafka Streams', runStreams] : [`Flink on ${backend}`, runFlink]
  const input = await stage.addInput('input')
  const { asJson } = input.spelling
  const other = asJson
    ? await stage.addInput('json', { format: asJson })
    : await stage.addInput('warm-up', { messages: Math.ceil(messages / 4), seed: seed + 1 })
  const own: Timing[] = []
  const peer: Timing[] = []
  for (let run = 0; run < runs; run++) {
    own.push(await runUpsink(stage, input))
    peer.push(await (asJson ? runUpsink(stage, other) : runPeer(stage, other, input)))
  }
  const rate = ({ durationMs }: Timing): number => Math.round(input.count / durationMs)
  const peerRate = report(`${title}: ${asJson ? 'upsink on JSON' : peerName}`, peer, rate, 'k messages/s')
  const ratio = report(`${title}: upsink`, own, rate, 'k messages/s') / peerRate
  console.log(`${title}: ${ratio.toFixed(2)}x`)
  return ratio
}

async function timeRestarts(stage: Stage): Promise<void> {
  const input = await stage.addInput('input')
  const timings: Timing[] = []
  for (let run = 0; run < stage.options.runs; run++) timings.push(await restartUpsink(stage, input))
  const label = `${stage.options.title}: ${input.table.size} keys, ready after`
  report(label, timings, ({ durationMs }) => Math.round(durationMs), ' ms')
}

/** Prints the median, each run's figure and the peak memory, and gives the median. */
function report(label: string, timings: Timing[], figureOf: (timing: Timing) => number, unit: string): number {
  const figures = timings.map(figureOf).sort((a, b) => a - b)
  const median = figures[figures.length >> 1]
  const peakMiB = Math.max(...timings.map((timing) => timing.peakMiB))
  console.log(`${label} ${median}${unit} (${figures.join(', ')}), peak ${peakMiB} MiB`)
  return median
}
