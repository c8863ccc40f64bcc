import { Document, isCollection, isMap, isScalar, visit } from 'yaml'
import type { Finding } from './init-rules.ts'

type Path = readonly string[]

/** A config in the making, with a comment above each setting that needs one. */
export class Draft {
  /** What could not be known, for the user to check. */
  readonly doubts: string[] = []
  readonly #document = new Document({})

  /** The value's text is the user's data, and never names a variable. */
  set(path: Path, value: unknown): void {
    const node = this.#document.createNode(value)
    visit(node, {
      Scalar(role, scalar) {
        if (role !== 'key' && typeof scalar.value === 'string')
          scalar.value = scalar.value.replaceAll('${', () => '$${')
      },
    })
    if (isCollection(node)) node.flow = true
    this.#document.setIn(path, node)
  }

  /** For a value that may name variables. */
  setTemplate(path: Path, value: unknown): void {
    this.#document.setIn(path, this.#document.createNode(value))
  }

  setFinding(path: Path, { value, reason, isGuess }: Finding<unknown>): void {
    this.set(path, value)
    if (isGuess) this.doubt(path, reason)
    else this.comment(path, reason)
  }

  doubt(path: Path, text: string): void {
    this.doubts.push(`${path.join('.')}: ${text}`)
    this.comment(path, `Check: ${text}`)
  }

  comment(path: Path, text: string): void {
    const parent = this.#document.getIn(path.slice(0, -1))
    const name = path[path.length - 1]
    const pair = isMap(parent) && parent.items.find(({ key }) => (isScalar(key) ? key.value : key) === name)
    if (!pair) return
    const key = isScalar(pair.key) ? pair.key : this.#document.createNode(name)
    key.commentBefore = [key.commentBefore, ` ${text.replace(/\p{Cc}/gu, ' ')}`].filter(Boolean).join('\n')
    pair.key = key
  }

  toString(): string {
    return this.#document.toString({ lineWidth: 0, flowCollectionPadding: false })
  }
}
