import { createReadStream } from 'node:fs'
import { buffer } from 'node:stream/consumers'
import { type Document, isMap, isNode, isScalar, isSeq, LineCounter, type Pair, type YAMLMap } from 'yaml'
import { messageOf, UpsinkError } from '../support/errors.ts'
import { type Finding, offsetOf, parseYaml, replaceAliases, withoutQuote } from './yaml-limits.ts'

const MOST_CONFIG_BYTES = 16 * 2 ** 20
/** A file with more problems is hardly a config. */
const MOST_LISTED = 1000

/** A config as it is written, with the places of its parts. No error of it quotes the text. */
export class YamlFile {
  readonly document: Document
  readonly #path: string
  readonly #lines = new LineCounter()
  readonly #pairsByKey = new Map<YAMLMap, Map<PropertyKey, Pair>>()

  private constructor(path: string, text: string) {
    this.#path = path
    const { document, findings } = this.orRefused(() => parseYaml(text, this.#lines))
    if (findings.length > 0) throw this.refusal(findings)
    this.document = document
  }

  static async read(path: string): Promise<YamlFile> {
    return new YamlFile(path, await readText(path))
  }

  /** The document as plain values. From then on it has no aliases, and a node can be in several places. */
  values(): unknown {
    return this.orRefused(() => {
      replaceAliases(this.document)
      return this.document.toJS() ?? {}
    })
  }

  /** The node at a path, and the place of the deepest part of the path that the file has. */
  locate(path: readonly PropertyKey[]): { value: unknown; offset: number } {
    let value: unknown = this.document.contents
    let offset = offsetOf(value)
    for (const step of path) {
      const pair = isMap(value) ? this.#pairsOf(value).get(step) : undefined
      value = isSeq(value) ? value.items[step as number] : pair?.value
      const marker = pair?.key ?? value
      if (!isNode(marker)) break
      offset = offsetOf(marker)
    }
    return { value, offset }
  }

  #pairsOf(map: YAMLMap): Map<PropertyKey, Pair> {
    const pairs =
      this.#pairsByKey.get(map) ??
      new Map(map.items.map((pair) => [String(isScalar(pair.key) && pair.key.value), pair]))
    this.#pairsByKey.set(map, pairs)
    return pairs
  }

  /** Lists the findings in order, each as `file:line:column: text`. */
  refusal(findings: readonly Finding[]): UpsinkError {
    const all = findings
      .toSorted((a, b) => a.offset - b.offset)
      .map(({ offset, text }) => {
        const { line, col } = this.#lines.linePos(offset)
        return `${this.#path}:${line}:${col}: ${text}`
      })
    const lines = [...new Set(all)]
    const rest = lines.splice(MOST_LISTED)
    if (rest.length > 0) lines.push(`And ${rest.length} more.`)
    return new UpsinkError('CONFIG', lines.join('\n'))
  }

  /** Blames what the work throws on the whole file. */
  orRefused<T>(work: () => T): T {
    try {
      return work()
    } catch (error) {
      throw new UpsinkError('CONFIG', `${this.#path}:1:1: ${withoutQuote(error)}`)
    }
  }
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
