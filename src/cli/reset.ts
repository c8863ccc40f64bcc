import { parseStartPoint } from '../../connectors/kafka/reading/start-point.ts'
import { resetSink } from '../service/replace-state.ts'
import { printOutcome } from './output.ts'
import { loadServiceConfig, requireSink } from './service-config.ts'
import { formatCount, textTable } from './text-table.ts'

interface Options {
  readonly config: string
  readonly to: string[]
  readonly acceptCutSource?: boolean
  readonly dryRun?: boolean
  readonly json?: boolean
}

export async function reset(sink: string, options: Options): Promise<void> {
  const { config: path, to, acceptCutSource = false, dryRun: isDryRun = false, json } = options
  const point = parseStartPoint(to)
  const config = await loadServiceConfig(path)
  requireSink(config, sink)
  const partitions = await resetSink(config, sink, { point, acceptCutSource, isDryRun })
  const table = textTable(
    partitions.map(({ topic, partition, offset, start, end }) => ({
      PARTITION: `${topic}:${partition}`,
      OFFSET: String(offset),
      'LEFT OUT': formatCount(offset - start),
      'TO READ': formatCount(end - offset),
    })),
  )
  const sentence = isDryRun
    ? `Nothing was changed. Without --dry-run, ${sink} would be emptied, and rebuilt from these offsets.`
    : `${sink} is empty. The next upsink run rebuilds it from these offsets, and then brings the destinations level.`
  await printOutcome(json, { sink, isDryRun, partitions }, `${table}\n${sentence}`)
}
