import { resolve } from 'node:path'
import { pathToFileURL } from 'node:url'
import { messageOf, UpsinkError } from '../support/errors.ts'

/** What a `class-name` holds: an ES module's path with an optional `#export` or, in the library, the thing itself. */
export type Extension = string | object

const DOTTED_NAME = /^[\w$-]+(\.[\w$-]+)+$/
const MODULE_ENDING = /\.[cm]?[jt]s$/

export function isJavaClass(extension: Extension): extension is string {
  return typeof extension === 'string' && DOTTED_NAME.test(extension) && !MODULE_ENDING.test(extension)
}

async function importNamed(name: string, baseDir: string): Promise<unknown> {
  if (isJavaClass(name)) {
    const example = `./${name.slice(name.lastIndexOf('.') + 1)}.js`
    throw new UpsinkError('CONFIG', `${name} is a Java class; name an ES module in its place, such as ${example}`)
  }
  const [, path, exported = 'default'] = /^(.*?)(?:#([\w$]+))?$/s.exec(name) as RegExpExecArray
  const module = await import(pathToFileURL(resolve(baseDir, path)).href).catch((cause: unknown) => {
    throw new UpsinkError('CONFIG', `cannot load the module ${path}: ${messageOf(cause).split(' imported from')[0]}`, {
      cause,
    })
  })
  if (module[exported] !== undefined) return module[exported]
  const names = Object.keys(module).join(', ') || 'nothing'
  throw new UpsinkError('CONFIG', `the module ${path} has no export named ${exported}; it exports ${names}`)
}

function isClass(value: unknown): value is new (...parameters: unknown[]) => object {
  return typeof value === 'function' && /^class\b/.test(Function.prototype.toString.call(value))
}

/** As `loadExtension`, but a class stays a class. */
export async function findExtension(extension: Extension, baseDir: string): Promise<object> {
  const found = typeof extension === 'string' ? await importNamed(extension, baseDir) : extension
  if (Object(found) !== found) throw new UpsinkError('CONFIG', `${extension} is no class, object or function`)
  return found as object
}

/**
 * Gives an object or a function. A path is relative to `baseDir`, the config file's folder. A class is given as a new
 * instance, made with `parameters`.
 */
export async function loadExtension(extension: Extension, baseDir: string, ...parameters: unknown[]): Promise<object> {
  const found = await findExtension(extension, baseDir)
  try {
    return isClass(found) ? new found(...parameters) : found
  } catch (cause) {
    throw new UpsinkError('CONFIG', `cannot make a ${(found as () => void).name}: ${messageOf(cause)}`, { cause })
  }
}

/** For an extension with one job: it is a function, or has that function as its `method`. */
export async function loadFunction<Loaded extends (...parameters: never[]) => unknown>(
  extension: Extension,
  baseDir: string,
  method: string,
): Promise<Loaded> {
  const loaded = await loadExtension(extension, baseDir)
  if (typeof loaded === 'function') return loaded as Loaded
  const found = (loaded as Record<string, unknown>)[method]
  if (typeof found === 'function') return found.bind(loaded)
  throw new UpsinkError('CONFIG', `expected a function, or a class or object with the method ${method}`)
}
