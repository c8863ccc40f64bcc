import { readFile } from 'node:fs/promises'
import { dirname, resolve } from 'node:path'
import {
  type Document,
  isAlias,
  isMap,
  isNode,
  isPair,
  isScalar,
  isSeq,
  LineCounter,
  parseDocument,
  type Scalar,
  visit,
} from 'yaml'
import { adoptHazelcastLayout } from '../map/config/hazelcast-layout.ts'
import { messageOf, UpsinkError } from '../support/errors.ts'
import { checkConfig, describeProblem, type ParsedConfig, type Problem } from './schema.ts'

const MOST_CONFIG_BYTES = 16 * 2 ** 20
const VARIABLE = /\$\$\{|\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}|\$\{/g

interface Finding {
  readonly offset: number
  readonly text: string
}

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
  const document = parseDocument(await readText(path), { lineCounter, prettyErrors: false, merge: true })
  const refusal = (findings: Finding[]): UpsinkError => {
    const lines = findings
      .sort((a, b) => a.offset - b.offset)
      .map(({ offset, text }) => {
        const { line, col } = lineCounter.linePos(offset)
        return `${path}:${line}:${col}: ${text}`
      })
    return new UpsinkError('CONFIG', [...new Set(lines)].join('\n'))
  }
  const syntax = [...document.errors, ...document.warnings]
  if (syntax.length > 0)
    throw refusal(syntax.map(({ pos, code, message }) => ({ offset: pos[0], text: yamlCause(code, message) })))

  adoptHazelcastLayout(document)
  const { expanded, unset } = expandVariables(document, environment, view)
  const check = (): ReturnType<typeof checkConfig> => {
    try {
      return checkConfig(view.of(document.toJS({ maxAliasCount: 10_000 }) ?? {}), dirname(resolve(path)))
    } catch (error) {
      throw refusal([{ offset: 0, text: withoutQuote(messageOf(error)) }])
    }
  }
  let result = check()
  if ('problems' in result && retype(document, result.problems, expanded)) result = check()
  const problems = 'problems' in result ? result.problems : ((await view.needs?.(result.config)) ?? [])
  if ('config' in result && problems.length + unset.size === 0) return result.config
  throw refusal([
    ...[...unset].flatMap(([node, causes]) => causes.map((text) => ({ offset: node.range?.[0] ?? 0, text }))),
    ...problems
      .filter((problem) => !unset.has(locate(document, problem.path).value as Scalar))
      .map((problem) => ({ offset: locate(document, problem.path).offset, text: describeProblem(problem) })),
  ])
}

async function readText(path: string): Promise<string> {
  try {
    const bytes = await readFile(path)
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

/** The parser's own message may quote the text at fault, which may be a secret. */
function withoutQuote(message: string): string {
  return message.replace(/: .*$/s, '')
}

function yamlCause(code: string, message: string): string {
  const cause = `not valid YAML: ${withoutQuote(message)}`
  return code === 'UNEXPECTED_TOKEN' ? `${cause} (inside { } or [ ], put a value with a variable in quotes)` : cause
}

/** Works on parsed values, so that a variable's text is never read as YAML. */
function expandVariables(
  document: Document,
  environment: NodeJS.ProcessEnv,
  view: ConfigView,
): { expanded: Set<Scalar>; unset: Map<Scalar, string[]> } {
  const expanded = new Set<Scalar>()
  const unset = new Map<Scalar, string[]>()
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
        unset.set(node, [...(unset.get(node) ?? []), cause])
        return ''
      })
    },
  })
  return { expanded, unset }
}

/** A variable gives text. It is read as a number or a boolean only where the setting asks for one. */
function retype(document: Document, problems: readonly Problem[], expanded: ReadonlySet<Scalar>): boolean {
  let hasChanged = false
  for (const { path } of problems.filter(({ expected }) => expected !== 'string')) {
    const { value: node } = locate(document, path)
    if (!isScalar(node) || !expanded.has(node) || !/^(true|false|-?(0|[1-9]\d*)(\.\d+)?)$/.test(String(node.value)))
      continue
    node.value = JSON.parse(String(node.value))
    hasChanged = true
  }
  return hasChanged
}

/** The node at a path, and the place of the deepest part of the path that the file has. */
function locate(document: Document, path: readonly PropertyKey[]): { value: unknown; offset: number } {
  let value: unknown = document.contents
  let offset = document.contents?.range?.[0] ?? 0
  for (const step of path) {
    const parent = isAlias(value) ? value.resolve(document) : value
    const pair = isMap(parent) ? parent.items.find(({ key }) => isScalar(key) && String(key.value) === step) : undefined
    value = isSeq(parent) ? parent.items[step as number] : pair?.value
    const marker = pair?.key ?? value
    if (!isNode(marker)) break
    offset = marker.range?.[0] ?? offset
  }
  return { value, offset }
}
