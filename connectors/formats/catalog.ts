import type { FormatRecipe } from '../../src/changelog/format.ts'
import { UpsinkError } from '../../src/support/errors.ts'
import type { FormatDefinition } from './custom.ts'
import type { FormatContext, FormatOption, FormatOptions, LoadedFormat } from './options.ts'

type Factory = (options: FormatOptions, context: FormatContext) => LoadedFormat

interface Entry {
  /** A format that takes `registry` needs it. */
  readonly takes: readonly FormatOption[]
  /** Loaded on demand, so that start-up pays for one format. */
  load(): Promise<Factory>
}

const OWN_ENVELOPE = ['types'] as const
const KEYED = ['types', 'key-column'] as const
const DEBEZIUM = [...KEYED, 'placeholder'] as const

const catalog = new Map<string, Entry>([
  ['changelog-json', { takes: OWN_ENVELOPE, load: async () => (await import('./changelog-json.ts')).changelogJson }],
  ['debezium-json', { takes: DEBEZIUM, load: async () => (await import('./debezium/json.ts')).debeziumJson }],
  ['debezium-flat-json', { takes: DEBEZIUM, load: async () => (await import('./debezium/flat.ts')).debeziumFlatJson }],
  ['canal-json', { takes: OWN_ENVELOPE, load: async () => (await import('./canal-json.ts')).canalJson }],
  ['maxwell-json', { takes: OWN_ENVELOPE, load: async () => (await import('./maxwell-json.ts')).maxwellJson }],
  ['ogg-json', { takes: OWN_ENVELOPE, load: async () => (await import('./ogg-json.ts')).oggJson }],
  ['upsert-json', { takes: KEYED, load: async () => (await import('./upsert.ts')).upsertJson }],
  ['debezium-avro', avro(DEBEZIUM, 'debeziumAvro')],
  ['debezium-flat-avro', avro(DEBEZIUM, 'debeziumFlatAvro')],
  ['upsert-avro', avro(KEYED, 'upsertAvro')],
])

const BUILT_IN = new Set(catalog.keys())

function avro(takes: readonly FormatOption[], factory: keyof typeof import('./avro/formats.ts')): Entry {
  return { takes: [...takes, 'registry'], load: async () => (await import('./avro/formats.ts'))[factory] }
}

export function formatNames(): string[] {
  return [...catalog.keys()]
}

/** Makes a format of your own available to every config that is read afterwards, under this name. */
export function registerFormat(name: string, definition: FormatDefinition): void {
  if (catalog.has(name)) throw new UpsinkError('CONFIG', `There is already a format named "${name}".`)
  if (typeof definition?.decode !== 'function') {
    throw new UpsinkError('CONFIG', `The format "${name}" needs a decode function.`)
  }
  catalog.set(name, { takes: ['types'], load: async () => (await import('./custom.ts')).customFormat(definition) })
}

export function unknownFormatMessage(name: string): string {
  return `there is no format "${name}": expected one of ${formatNames().join(', ')}`
}

/** The options that the chosen format does not take, and those that it lacks. */
export function formatOptionProblems(options: FormatOptions): { option: FormatOption; message: string }[] {
  const takes = catalog.get(options.format)?.takes
  if (!takes) return []
  const problems = (['types', 'registry', 'placeholder', 'key-column'] as const)
    .filter((option) => options[option] !== undefined && !takes.includes(option))
    .map((option) => {
      const takers = formatNames().filter((name) => catalog.get(name)?.takes.includes(option))
      return { option, message: `${option} does not apply to ${options.format}, only to ${takers.join(', ')}` }
    })
  if (takes.includes('registry') && !options.registry) {
    const message = `${options.format} needs a registry in the sink's source, as in registry: { url: "http://localhost:8081" }`
    problems.push({ option: 'registry', message })
  }
  return problems
}

export function recipeOf(options: FormatOptions, format: LoadedFormat): FormatRecipe | undefined {
  if (!BUILT_IN.has(options.format)) return undefined
  const { types, placeholder } = options
  return {
    options: { format: options.format, types, placeholder, 'key-column': options['key-column'] },
    schemaTexts: (id) => format.schemaTexts?.(id),
  }
}

export async function loadFormat(options: FormatOptions, context: FormatContext): Promise<LoadedFormat> {
  const entry = catalog.get(options.format)
  if (!entry) throw new UpsinkError('CONFIG', unknownFormatMessage(options.format))
  const needsNoRegistry = context.schemas !== undefined && options.registry === undefined
  const problems = formatOptionProblems(options).filter(({ option }) => !(needsNoRegistry && option === 'registry'))
  if (problems.length > 0) throw new UpsinkError('CONFIG', problems.map(({ message }) => message).join('; '))
  return (await entry.load())(options, context)
}
