import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { createFormat } from '../../connectors/formats/index.ts'
import { Pipeline } from '../pipeline/pipeline.ts'
import { Table } from '../pipeline/table.ts'
import { jsonLines, TableReader } from '../pipeline/table-reader.ts'
import { UpsinkError } from '../support/errors.ts'
import { createLog } from '../support/log.ts'
import { ChangePrinter } from './change-printer.ts'
import { print, stopSignal } from './output.ts'
import { showProgress } from './progress.ts'
import type { ReplayedShard } from './replay-features.ts'
import { openInput } from './replay-input.ts'
import { type ReplayFlags, replaySettings } from './replay-settings.ts'
import { SINK_NAME, withReplayShard } from './replay-state.ts'
import { tuneProcess } from './tuning.ts'

interface Options extends ReplayFlags {
  readonly emit: 'table' | 'changes' | 'none'
  readonly state?: string
  readonly skip?: string[]
  readonly rebuild?: string | true
}

const log = createLog('info')

export async function replay(paths: string[], options: Options): Promise<void> {
  if (options.rebuild && !options.state) throw new UpsinkError('CONFIG', '--rebuild needs --state.')
  // Errors say "--rebuild replay", so the flag takes a name, and could swallow a file's.
  if (typeof options.rebuild === 'string' && ![SINK_NAME, options.sink].includes(options.rebuild)) {
    throw new UpsinkError('CONFIG', `--rebuild took ${options.rebuild} for a sink's name. Put the files before it.`)
  }
  const settings = await replaySettings(options)
  const signal = stopSignal()
  const { source, schemas } = await openInput(paths, options, log)
  const format = await createFormat(settings.format, { log, schemas })
  const dir = options.state ?? (await mkdtemp(join(tmpdir(), 'upsink-')))
  try {
    if (options.rebuild) await source.checkRebuild({ acceptCutSource: false }, signal)
    await withReplayShard(dir, settings.memoryBytes, Boolean(options.rebuild), async (shardOptions) => {
      const table = await Table.open(shardOptions, settings.sink, log)
      const { featured } = settings
      const shard = featured
        ? await (await import('./replay-features.ts')).withFeatures(table, { source, format }, featured)
        : bare(table, new Pipeline(table, source, format))
      try {
        tuneProcess(settings.memoryBytes)
        await materialize(table, shard.pipeline, options, signal)
        if (options.emit === 'table') await printTable(table, signal)
      } finally {
        await shard.close()
      }
    })
    // With --state nothing is lost by stopping. Without it the work is, and part of a table must not pass for all.
    const isCut = signal.aborted && (options.emit === 'table' || !options.state)
    if (isCut) throw signal.reason
  } finally {
    if (!options.state) await rm(dir, { recursive: true, force: true })
  }
}

function bare(table: Table, pipeline: Pipeline): ReplayedShard {
  table.shard.release(Number.POSITIVE_INFINITY)
  return { pipeline, close: () => table.shard.close() }
}

async function printTable(table: Table, signal: AbortSignal): Promise<void> {
  for await (const page of new TableReader(table).pages()) {
    if (signal.aborted) return
    await print(jsonLines(page))
  }
}

async function materialize(table: Table, pipeline: Pipeline, options: Options, signal: AbortSignal): Promise<void> {
  const counters = table.counters.value
  const before = { ...counters }
  for (const position of options.skip ?? []) pipeline.skip(position)
  if (signal.aborted) return
  signal.addEventListener('abort', () => pipeline.stop())
  pipeline.badMessage$.subscribe((error) => error && pipeline.stop(error))
  const printer =
    options.emit === 'changes' ? new ChangePrinter(table, pipeline.intake, () => pipeline.stop()) : undefined
  const endProgress = showProgress(() => ({
    ...counters,
    bytesLeft: options.topic || options.live ? undefined : pipeline.lag,
  }))
  await pipeline.run().finally(() => {
    endProgress()
    return printer?.printed
  })
  const deadLetters = counters.deadLetters - before.deadLetters
  const unmatchedRetractions = counters.unmatchedRetractions - before.unmatchedRetractions
  if (deadLetters + unmatchedRetractions > 0)
    log.warn({ deadLetters, unmatchedRetractions }, 'some messages changed nothing')
}
