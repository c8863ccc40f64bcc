import { dirname, resolve } from 'node:path'
import { type Document, isPair, isScalar, type Scalar, visit } from 'yaml'
import { adoptHazelcastLayout } from '../map/config/hazelcast-layout.ts'
import { checkConfig, describeProblem, type ParsedConfig, type Problem } from './schema.ts'
import { YamlFile } from './yaml-file.ts'
import { offsetOf } from './yaml-limits.ts'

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
  const file = await YamlFile.read(path)
  adoptHazelcastLayout(file.document)
  const { expanded, unset } = expandVariables(file.document, environment, view)
  const check = (values = file.values()): ReturnType<typeof checkConfig> =>
    file.orRefused(() => checkConfig(view.of(values), dirname(resolve(path))))
  let result = check()
  if ('problems' in result && retype(file, result.problems, expanded)) result = check()
  const problems = 'problems' in result ? result.problems : ((await view.needs?.(result.config)) ?? [])
  if ('config' in result && problems.length + unset.size === 0) return result.config
  throw file.refusal([
    ...[...unset].flatMap(([node, causes]) => [...causes].map((text) => ({ offset: offsetOf(node), text }))),
    ...problems
      .filter((problem) => !unset.has(file.locate(problem.path).value as Scalar))
      .map((problem) => ({ offset: file.locate(problem.path).offset, text: describeProblem(problem) })),
  ])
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
function retype(file: YamlFile, problems: readonly Problem[], expanded: ReadonlySet<Scalar>): boolean {
  let hasChanged = false
  for (const { path } of problems.filter(({ expected }) => expected !== 'string')) {
    const { value: node } = file.locate(path)
    if (!isScalar(node) || !expanded.has(node) || !/^(true|false|-?(0|[1-9]\d*)(\.\d+)?)$/.test(String(node.value)))
      continue
    node.value = JSON.parse(String(node.value))
    hasChanged = true
  }
  return hasChanged
}
