// The YAML library takes memory by the token, and time by the square of a map's keys and of a document's aliases. So a
// text is measured before it is parsed, and those two jobs are done here.

import {
  CST,
  type Document,
  isAlias,
  isCollection,
  isNode,
  isPair,
  isScalar,
  Lexer,
  type LineCounter,
  type Node,
  parseDocument,
  visit,
} from 'yaml'
import { messageOf } from '../support/errors.ts'
import { LIMITS } from '../support/limits.ts'

/** Names, values and punctuation. A sink takes about a hundred. */
const MOST_TOKENS = 500_000
/** A long text counts as several tokens, so that aliases cannot multiply it either. */
const CHARACTERS_PER_TOKEN = 64
const TOO_DEEP = `it nests deeper than the limit of ${LIMITS.nestingDepth}`
const TOO_LARGE = `it has more than the limit of ${MOST_TOKENS} names, values and marks`

/** What is wrong at a place in the text. */
export interface Finding {
  readonly offset: number
  readonly text: string
}

export function offsetOf(node: unknown): number {
  return (isNode(node) && node.range?.[0]) || 0
}

/** Throws the cause if the text is past a limit. */
export function parseYaml(text: string, lineCounter: LineCounter): { document: Document; findings: Finding[] } {
  measure(text)
  const document = parseDocument(text, { lineCounter, prettyErrors: false, merge: true, uniqueKeys: false })
  const findings = [...document.errors, ...document.warnings].map(({ pos, code, message }) => ({
    offset: pos[0],
    text: yamlCause(code, message),
  }))
  return { document, findings: findings.concat(repeatedKeys(document)) }
}

function measure(text: string): void {
  let [tokens, depth, onLine] = [0, 0, 0]
  for (const token of new Lexer().lex(text)) {
    const type = CST.tokenType(token)
    if (type === 'flow-map-start' || type === 'flow-seq-start') depth++
    if (type === 'flow-map-end' || type === 'flow-seq-end') depth = Math.max(0, depth - 1)
    // Each of these opens a level with no need for a line of its own.
    if (depth === 0 && (type === 'seq-item-ind' || type === 'explicit-key-ind' || type === 'map-value-ind')) onLine++
    if (type === 'newline') onLine = 0
    if (depth + onLine > LIMITS.nestingDepth) throw new Error(TOO_DEEP)
    if (type !== 'space' && type !== 'scalar' && ++tokens > MOST_TOKENS) throw new Error(TOO_LARGE)
  }
}

function repeatedKeys(document: Document): Finding[] {
  const findings: Finding[] = []
  visit(document, {
    Map(_, { items }) {
      const seen = new Set<unknown>()
      for (const key of items.map((pair) => pair.key).filter(isScalar)) {
        if (seen.has(key.value))
          findings.push({ offset: offsetOf(key), text: 'not valid YAML: Map keys must be unique' })
        seen.add(key.value)
      }
    },
  })
  return findings
}

/** The parser's own message may quote the text at fault, which may be a secret. */
export function withoutQuote(error: unknown): string {
  return messageOf(error).replace(/: .*$/s, '')
}

function yamlCause(code: string, message: string): string {
  const cause = `not valid YAML: ${withoutQuote(message)}`
  return code === 'UNEXPECTED_TOKEN' ? `${cause} (inside { } or [ ], put a value with a variable in quotes)` : cause
}

/** Puts what each alias names in its place, so that a node can then be in several. Throws the cause if it cannot. */
export function replaceAliases(document: Document): void {
  const anchors = new Map<string, Node>()
  let tokens = 0
  const replaced = (given: unknown, depth: number, isCopy: boolean): unknown => {
    const node = isAlias(given) ? anchors.get(given.source) : given
    if (isAlias(given) && !node) throw new Error('an alias comes before its anchor, or has none')
    const isInCopy = isCopy || node !== given
    tokens += 1 + (isScalar(node) ? String(node.source).length / CHARACTERS_PER_TOKEN : 0)
    if (isInCopy && tokens > MOST_TOKENS) throw new Error(`with its aliases written out, ${TOO_LARGE}`)
    if (depth > LIMITS.nestingDepth) throw new Error(TOO_DEEP)
    if (!isInCopy && isNode(node) && node.anchor) anchors.set(node.anchor, node)
    if (!isCollection(node)) return node
    node.items.forEach((item, i) => {
      if (!isPair(item)) node.items[i] = replaced(item, depth + 1, isInCopy)
      else {
        item.key = replaced(item.key, depth + 1, isInCopy)
        item.value = replaced(item.value, depth + 1, isInCopy)
      }
    })
    return node
  }
  replaced(document.contents, 0, false)
}
