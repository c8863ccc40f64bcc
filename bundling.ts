import type { OutputBundle, OutputChunk, Plugin } from 'rolldown'

/** The modules that every message passes through. */
export const CORE = /[\\/](strategies|src[\\/](support|changelog|state|materializer|normalize|pipeline))[\\/]/
/** Those, and what a sink's source, format, destinations, segments and map add. */
const HOT =
  /[\\/](strategies|connectors[\\/](formats|file|kafka)|src[\\/](support|changelog|state|pipeline|outbox|segments|map[\\/](fed|indexes|query)))[\\/]/
/** A chunk, as Rolldown writes it: its imports, its body, and the list of its exports. */
const CHUNK = /^((?:import [^\n]*;\n)*)(.*\n)export \{ ([^\n]*) \};\s*$/s
const IMPORTED = /(?<=\{ ).*(?= \} from )/g

/** The two names in each `a as b` of a list, which are the same where there is no `as`. */
function namesIn(list: string): { first: string; second: string }[] {
  return list.split(', ').map((item) => {
    const [first, second = first] = item.split(' as ')
    return { first, second }
  })
}

function inFunction(_: string, head: string, body: string, exports: string): string {
  const parameters: string[] = []
  const imports = head.replace(IMPORTED, (list) => {
    const names = namesIn(list)
    parameters.push(...names.map(({ second }) => second))
    return names.map(({ first, second }) => `${first} as ${second}$in`).join(', ')
  })
  const exported = namesIn(exports)
  return [
    `${imports}const [${exported.map(({ second }) => `${second}$out`)}] = (function (${parameters}) {`,
    `${body}return [${exported.map(({ first }) => first)}];`,
    `})(${parameters.map((name) => `${name}$in`)});`,
    `export { ${exported.map(({ second }) => `${second}$out as ${second}`).join(', ')} };\n`,
  ].join('\n')
}

function isInCycle(chunk: OutputChunk, bundle: OutputBundle): boolean {
  const reached = new Set(chunk.imports)
  for (const name of reached)
    for (const next of (bundle[name] as OutputChunk | undefined)?.imports ?? []) reached.add(next)
  return reached.has(chunk.fileName)
}

/**
 * V8 takes whatever a module imports, exports or declares as a function or class for a variable, which it reloads and
 * checks at each use. In a function it sees that they never change, so each hot chunk is wrapped in one. That copies the
 * bindings once, at load: no module may export a `let`, and a chunk in a cycle is left as it is.
 */
export function constantBindings(): Plugin {
  return {
    name: 'constant-bindings',
    generateBundle(_, bundle) {
      for (const file of Object.values(bundle)) {
        if (file.type !== 'chunk' || file.isEntry || !file.moduleIds.some((id) => HOT.test(id))) continue
        if (!isInCycle(file, bundle)) file.code = file.code.replace(CHUNK, inFunction)
      }
    },
  }
}
