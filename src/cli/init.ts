import { existsSync } from 'node:fs'
import { writeFile } from 'node:fs/promises'
import { createRequire } from 'node:module'
import { basename, dirname, relative, sep } from 'node:path'
import { isFromFile } from '../../connectors/file/file-message.ts'
import { YamlFile } from '../config/yaml-file.ts'
import { messageOf, UpsinkError } from '../support/errors.ts'
import { createLog } from '../support/log.ts'
import { DEFAULT_CONFIG } from './declare.ts'
import { Draft } from './init-draft.ts'
import { findKey, findMatch } from './init-rules.ts'
import { readSample, type Sample, type SampledChange, takeMessages } from './init-sample.ts'
import { print } from './output.ts'
import { DEFAULT_BROKERS, type InputFlags, openInput } from './replay-input.ts'

interface Options extends InputFlags {
  readonly format?: string
  readonly key?: string[]
  readonly sample: number
  readonly output: string
  readonly force?: boolean
}

const STANDARD_OUTPUT = '-'

export async function init(paths: string[], options: Options): Promise<void> {
  const { output, force } = options
  const alreadyThere = new UpsinkError('CONFIG', `${output} is already there. Add --force to replace it, or --output.`)
  if (output !== STANDARD_OUTPUT && !force && existsSync(output)) throw alreadyThere
  const log = createLog('warn')
  // With files, the brokers are only for the config.
  const { source, schemas } = await openInput(paths, { ...options, brokers: options.topic && options.brokers }, log)
  const messages = await takeMessages(source, options.sample)
  if (messages.length === 0) throw new UpsinkError('SOURCE', 'There are no messages to learn from yet.')
  const sample = await readSample(messages, options.format, { log, schemas })

  const draft = new Draft()
  await draftKafka(draft, options)
  const names = draftSinks(draft, sample, options)
  const text = `${schemaComment(output)}${draft}${destinationsComment(names[names.length - 1])}`
  if (output === STANDARD_OUTPUT) await print(text)
  else {
    await writeFile(output, text, { flag: force ? 'w' : 'wx' }).catch((error: NodeJS.ErrnoException) => {
      throw error.code === 'EEXIST'
        ? alreadyThere
        : new UpsinkError('CONFIG', `Cannot write ${output}: ${messageOf(error)}`)
    })
  }
  const lines = [
    `Sampled ${messages.length} messages in ${sample.options.format}. Sinks: ${names.join(', ')}.`,
    ...draft.doubts.map((doubt) => `Check ${doubt}`),
    ...(output === STANDARD_OUTPUT
      ? []
      : [`Wrote ${output}. Next: upsink run${output === DEFAULT_CONFIG ? '' : ` -c ${output}`}`]),
  ]
  process.stderr.write(`${lines.join('\n')}\n`)
}

/** It follows the last sink, and works as it is once uncommented. */
function destinationsComment(sink: string): string {
  return `    # destinations:
    #   latest: { type: kafka, topic: ${sink}.latest }
    #   warehouse: { type: postgres, url: "\${DATABASE_URL}", table: ${JSON.stringify(sink)} }
`
}

/** Gives completion in editors that use the YAML language server. */
function schemaComment(output: string): string {
  const schema = createRequire(import.meta.url).resolve('upsink/schema.json')
  return `# yaml-language-server: $schema=${relative(dirname(output), schema).replaceAll(sep, '/')}\n`
}

async function draftKafka(draft: Draft, { config, brokers, topic }: Options): Promise<void> {
  // As it is written, so that a secret stays in its variable.
  const { kafka } = (config === undefined ? {} : (await YamlFile.read(config)).values()) as { kafka?: unknown }
  if (kafka) return draft.setTemplate(['kafka'], kafka)
  draft.set(['kafka', 'brokers'], brokers ?? DEFAULT_BROKERS)
  if (!brokers && !topic) draft.doubt(['kafka', 'brokers'], 'A file does not say where its topic is.')
}

/** A sink is one table, so each table of the sample gets one. */
function draftSinks(draft: Draft, sample: Sample, options: Options): string[] {
  const tables = new Map<string, SampledChange[]>()
  for (const change of sample.changes) {
    const changes = tables.get(change.table.name) ?? []
    tables.set(change.table.name, changes)
    changes.push(change)
  }
  if (tables.size > 1) tables.delete('')
  const names: string[] = []
  for (const [table, changes] of tables) {
    const name = freeName(
      table || topicsOf(changes)[0] || basename(changes[0].message.origin.topic).split('.')[0],
      names,
    )
    names.push(name)
    draftSource(draft, ['sinks', name, 'source'], sample, changes, options)
    if (tables.size > 1) draft.set(['sinks', name, 'source', 'tables'], [table])
    const key = findKey(changes, options.key)
    const match = findMatch(changes, key.value)
    draft.setFinding(['sinks', name, 'key'], key)
    draft.setFinding(['sinks', name, 'match'], match)
    if (match.unmatched) draft.set(['sinks', name, 'columns', 'unmatched'], match.unmatched)
  }
  return names
}

function topicsOf(changes: readonly SampledChange[]): string[] {
  return [...new Set(changes.filter(({ message }) => !isFromFile(message)).map(({ message }) => message.origin.topic))]
}

/** The last part of a dotted name, or more of them if that is taken. */
function freeName(fullName: string, taken: readonly string[]): string {
  const parts = fullName.split('.').map((part) => part.replace(/[^\w-]+/g, '_').replace(/^[_-]+/, '') || 'table')
  for (let count = 1; ; count++) {
    const stem = parts.slice(-count).join('_').slice(0, 90)
    const name = count > parts.length ? `${stem}_${count - parts.length + 1}` : stem
    if (!taken.some((other) => other.toLowerCase() === name.toLowerCase())) return name
  }
}

function draftSource(
  draft: Draft,
  path: string[],
  { options: formatOptions, faults }: Sample,
  changes: readonly SampledChange[],
  { registry }: Options,
): void {
  const at = (setting: string): string[] => [...path, setting]
  const topics = topicsOf(changes)
  draft.set(at('topics'), topics.length > 0 ? topics : [path[1]])
  if (topics.length === 0) draft.doubt(at('topics'), 'The file does not name its topic.')
  for (const [setting, value] of Object.entries(formatOptions)) draft.set(at(setting), value)
  const { format } = formatOptions
  if (faults.length > 0)
    draft.doubt(at('format'), `The sink would stop at ${faults.length} of the sampled messages, first at ${faults[0]}.`)
  if (format === 'debezium-json' && changes.every(({ table }) => table.style === 'cdc' && table.types.size === 0))
    draft.doubt(
      at('format'),
      'The messages have no schema, so decimals and times stay encoded unless types declares them.',
    )
  if (format.endsWith('avro')) draftRegistry(draft, at('registry'), registry)
}

function draftRegistry(draft: Draft, path: string[], address: string | undefined): void {
  if (address === undefined) {
    draft.setTemplate(path, { url: `\${REGISTRY_URL:-http://localhost:8081}` })
    draft.doubt(path, 'A recording does not say where its registry is: set REGISTRY_URL.')
    return
  }
  const { origin, pathname, username } = new URL(address)
  const signIn = username && { username: `\${REGISTRY_USERNAME}`, password: `\${REGISTRY_PASSWORD}` }
  draft.setTemplate(path, { url: origin + pathname.replace(/\/$/, ''), ...signIn })
  if (signIn) draft.doubt(path, 'The credentials were not written: set REGISTRY_USERNAME and REGISTRY_PASSWORD.')
}
