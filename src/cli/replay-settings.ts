import { type FormatOptions, parseColumnType } from '../../connectors/formats/index.ts'
import type { StrategyName } from '../../strategies/index.ts'
import { EXPECTED_SIZE, parseBytes } from '../config/quantities.ts'
import type { ParsedConfig } from '../config/schema.ts'
import { sinkSettings } from '../config/sink-settings.ts'
import type { MatchSetting } from '../materializer/settings.ts'
import type { SinkSettings } from '../pipeline/table.ts'
import { DEFAULT_BUDGET_BYTES, MOST_BUDGET_BYTES } from '../state/memory-budget.ts'
import { messageOf, UpsinkError } from '../support/errors.ts'
import { chooseSink, type InputFlags, loadReplayConfig } from './replay-input.ts'
import { DEFAULT_SINK } from './replay-state.ts'

export interface ReplayFlags extends InputFlags {
  readonly format: string
  readonly key?: string[]
  readonly match?: MatchSetting
  readonly tables?: string[]
  readonly types?: string[]
  readonly keyColumn?: string
  readonly strategy?: StrategyName
  readonly memory?: string
  readonly onError?: SinkSettings['onError']
}

export interface ReplaySettings {
  readonly sink: SinkSettings
  readonly format: FormatOptions
  readonly memoryBytes: number
  /** Set for a config's sink that has a map or segments. */
  readonly featured?: { readonly config: ParsedConfig; readonly name: string } | undefined
}

export async function replaySettings(flags: ReplayFlags): Promise<ReplaySettings> {
  const { sink, memoryBytes, ...rest } =
    flags.config === undefined ? fromFlags(flags) : await fromConfig(flags.config, flags)
  const givenBytes = flags.memory === undefined ? memoryBytes : parseBytes(flags.memory)
  if (!givenBytes || givenBytes > MOST_BUDGET_BYTES)
    throw new UpsinkError('CONFIG', `--memory: ${EXPECTED_SIZE}, and at most 16GiB.`)
  const strategy = { ...sink.strategy, type: flags.strategy ?? sink.strategy.type }
  return { ...rest, sink: { ...sink, strategy, onError: flags.onError ?? sink.onError }, memoryBytes: givenBytes }
}

function fromFlags({ format, key, match, tables, types, keyColumn, sink }: ReplayFlags): ReplaySettings {
  if (sink !== undefined) throw new UpsinkError('CONFIG', '--sink needs -c with the config that has it.')
  if (format === 'changelog-json' && !key)
    throw new UpsinkError(
      'CONFIG',
      'changelog-json names no key: give --key, or another --format, such as debezium-json. To find out both: upsink init FILE --output -',
    )
  return {
    sink: { ...DEFAULT_SINK, key, match, tables },
    format: {
      format,
      'key-column': keyColumn,
      types: types && Object.fromEntries(types.flatMap((list) => list.split(/,(?![^(]*\))/)).map(declaredType)),
    },
    memoryBytes: DEFAULT_BUDGET_BYTES,
  }
}

function declaredType(declaration: string): [string, ReturnType<typeof parseColumnType>] {
  const [, column, type] = /^(.+)=([^=]+)$/.exec(declaration) ?? []
  try {
    if (!column) throw new Error('expected column=type')
    return [column.trim(), parseColumnType(type)]
  } catch (error) {
    throw new UpsinkError('CONFIG', `--types ${declaration}: ${messageOf(error)}`)
  }
}

async function fromConfig(path: string, flags: ReplayFlags): Promise<ReplaySettings> {
  const config = await loadReplayConfig(path, { kafka: flags.topic !== undefined })
  const name = chooseSink(config, flags)
  const { source: format, map, segments } = config.sinks[name]
  const featured = (map ?? segments) && { config, name }
  return { sink: sinkSettings(config, name), format, memoryBytes: config.state.memory, featured }
}
