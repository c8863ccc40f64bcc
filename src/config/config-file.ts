import { createReadStream } from 'node:fs'
import { dirname, resolve } from 'node:path'
import { buffer } from 'node:stream/consumers'
import {
  type Document,
  isMap,
  isNode,
  isPair,
  isScalar,
  isSeq,
  LineCounter,
  type Pair,
  type Scalar,
  visit,
  type YAMLMap,
} from 'yaml'
import { adoptHazelcastLayout } from '../map/config/hazelcast-layout.ts'
import { messageOf, UpsinkError } from '../support/errors.ts'
import { checkConfig, describeProblem, type ParsedConfig, type Problem } from './schema.ts'
import { type Finding, offsetOf, parseYaml, replaceAliases, withoutQuote } from './yaml-document.ts'

const MOST_CONFIG_BYTES = 16 * 2 ** 20
/** A file with more problems is hardly a config. */
const MOST_LISTED = 1000
const VARIABLE = /\$\$\{|\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}|\$\{[^}]*/g

/** The part of a config that a command needs. */
export interface ConfigView {
  /** The config as written, with stand-ins for the rest. */
  of(given: unknown): unknown
  /** Whether the variables under these keys must be set. */
  uses(keys: readonly string[]): boolean
  /** What a valid config still lacks for the command. */
  needs?(config: ParsedConfig): Problem[] | Promise<Problem[]>
}

const WHOLE: ConfigView = { of: (given) => given, uses: () => true }

/** Reads a YAML or JSON config. Its error lists every problem, each as `file:line:column: path: cause`. */
export async function loadConfigFile(
  path: string,
  environment: NodeJS.ProcessEnv = process.env,
  given: Partial<ConfigView> = {},
): Promise<ParsedConfig> {
  const view = { ...WHOLE, ...given }
  const lineCounter = new LineCounter()
  const refusal = (findings: Finding[]): UpsinkError => new UpsinkError('CONFIG', listed(findings, path, lineCounter))
  const orRefused = <T>(work: () => T): T => {
    try {
      return work()
    } catch (error) {
      throw new UpsinkError('CONFIG', `${path}:1:1: ${withoutQuote(error)}`)
    }
  }
  const text = await readText(path)
  const { document, findings } = orRefused(() => parseYaml(text, lineCounter))
  if (findings.length > 0) throw refusal(findings)

  adoptHazelcastLayout(document)
  const { expanded, unset } = expandVariables(document, environment, view)
  orRefused(() => replaceAliases(document))
  const check = (): ReturnType<typeof checkConfig> =>
    orRefused(() => checkConfig(view.of(document.toJS() ?? {}), dirname(resolve(path))))
  const locate = locatorIn(document)
  let result = check()
  if ('problems' in result && retype(locate, result.problems, expanded)) result = check()
  const problems = 'problems' in result ? result.problems : ((await view.needs?.(result.config)) ?? [])
  if ('config' in result && problems.length + unset.size === 0) return result.config
  throw refusal([
    ...[...unset].flatMap(([node, causes]) => [...causes].map((cause) => ({ offset: offsetOf(node), text: cause }))),
    ...problems
      .filter((problem) => !unset.has(locate(problem.path).value as Scalar))
      .map((problem) => ({ offset: locate(problem.path).offset, text: describeProblem(problem) })),
  ])
}

function listed(findings: Finding[], path: string, lineCounter: LineCounter): string {
  const all = findings
    .sort((a, b) => a.offset - b.offset)
    .map(({ offset, text }) => {
      const { line, col } = lineCounter.linePos(offset)
      return `${path}:${line}:${col}: ${text}`
    })
  const lines = [...new Set(all)]
  const rest = lines.splice(MOST_LISTED)
  return [...lines, ...(rest.length > 0 ? [`And ${rest.length} more.`] : [])].join('\n')
}

async function readText(path: string): Promise<string> {
  try {
    const bytes = await buffer(createReadStream(path, { end: MOST_CONFIG_BYTES }))
    if (bytes.length > MOST_CONFIG_BYTES) throw new Error(`it is larger than the limit of ${MOST_CONFIG_BYTES} bytes`)
    // YAML counts a lone CR as a line break, and the parser does not.
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes).replace(/\r\n?/g, '\n')
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ENOENT')
      throw new UpsinkError('CONFIG', `Cannot read the config ${path}: there is no such file. upsink init writes one.`)
    const cause = error instanceof TypeError ? 'it is not UTF-8 text; save it as UTF-8' : messageOf(error)
    throw new UpsinkError('CONFIG', `Cannot read the config ${path}: ${cause}`)
  }
}

/** Works on parsed values, so that a variable's text is never read as YAML. */
function expandVariables(
  document: Document,
  environment: NodeJS.ProcessEnv,
  view: ConfigView,
): { expanded: Set<Scalar>; unset: Map<Scalar, Set<string>> } {
  const expanded = new Set<Scalar>()
  const unset = new Map<Scalar, Set<string>>()
  visit(document, {
    Scalar(role, node, ancestors) {
      if (role === 'key' || typeof node.value !== 'string') return
      node.value = node.value.replace(VARIABLE, (found, name: string | undefined, fallback: string | undefined) => {
        if (found.startsWith('$$')) return found.slice(1)
        expanded.add(node)
        const value =
          name === undefined ? undefined : fallback === undefined ? environment[name] : environment[name] || fallback
        if (value !== undefined) return value
        if (!view.uses(ancestors.filter(isPair).map(({ key }) => String(key)))) return found
        const cause = name
          ? `the variable ${name} is not set`
          : 'expected a variable\'s name and "}"; double the "$" to keep it as text'
        unset.set(node, (unset.get(node) ?? new Set<string>()).add(cause))
        return ''
      })
    },
  })
  return { expanded, unset }
}

/** A variable gives text. It is read as a number or a boolean only where the setting asks for one. */
function retype(locate: Locate, problems: readonly Problem[], expanded: ReadonlySet<Scalar>): boolean {
  let hasChanged = false
  for (const { path } of problems.filter(({ expected }) => expected !== 'string')) {
    const { value: node } = locate(path)
    if (!isScalar(node) || !expanded.has(node) || !/^(true|false|-?(0|[1-9]\d*)(\.\d+)?)$/.test(String(node.value)))
      continue
    node.value = JSON.parse(String(node.value))
    hasChanged = true
  }
  return hasChanged
}

/** Gives the node at a path, and the place of the deepest part of the path that the file has. */
type Locate = (path: readonly PropertyKey[]) => { value: unknown; offset: number }

function locatorIn({ contents }: Document): Locate {
  const indexes = new Map<YAMLMap, Map<PropertyKey, Pair>>()
  const pairIn = (map: YAMLMap, step: PropertyKey): Pair | undefined => {
    const index =
      indexes.get(map) ?? new Map(map.items.map((pair) => [String(isScalar(pair.key) && pair.key.value), pair]))
    indexes.set(map, index)
    return index.get(step)
  }
  return (path) => {
    let value: unknown = contents
    let offset = offsetOf(contents)
    for (const step of path) {
      const pair = isMap(value) ? pairIn(value, step) : undefined
      value = isSeq(value) ? value.items[step as number] : pair?.value
      const marker = pair?.key ?? value
      if (!isNode(marker)) break
      offset = offsetOf(marker)
    }
    return { value, offset }
  }
}
