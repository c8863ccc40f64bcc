import { UpsinkError } from '../../support/errors.ts'
import { KEYWORD, PLAIN_NAME } from './path.ts'

export interface Token {
  readonly kind: 'attribute' | 'keyword' | 'string' | 'number' | 'sign' | 'end'
  /** As it was written, but a keyword is in lower case. */
  readonly text: string
  readonly at: number
}

const NAME_STEP = new RegExp(PLAIN_NAME.source, 'uy')
const PLACE_STEP = /\[[^\]]{0,20}\]/y
const NUMBER = /[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?/y
const SIGN = /<=|>=|<>|!=|==|[=<>(),]/y
const SPACE = /\s*/y

export function filterError(at: number, cause: string): UpsinkError {
  return new UpsinkError('CONFIG', `The filter is not valid at character ${at + 1}: ${cause}.`)
}

/** Cuts a text filter into its words, one at a time. */
export class Tokens {
  readonly #text: string
  #at = 0
  next: Token

  constructor(text: string) {
    this.#text = text
    this.next = this.#read()
  }

  take(): Token {
    const taken = this.next
    this.next = this.#read()
    return taken
  }

  /** Takes the next token only if it is this keyword or sign. */
  takes(text: string): boolean {
    const isThere = this.next.text === text && this.next.kind !== 'attribute'
    if (isThere) this.take()
    return isThere
  }

  expect(text: string): void {
    if (!this.takes(text)) throw this.unexpected(/\w/.test(text) ? text.toUpperCase() : `"${text}"`)
  }

  unexpected(expected: string): UpsinkError {
    const { kind, text, at } = this.next
    return filterError(at, `expected ${expected}, but ${kind === 'end' ? 'it ends' : `found ${text.slice(0, 40)}`}`)
  }

  #read(): Token {
    this.#pass(SPACE)
    const at = this.#at
    const kind = this.#passToken()
    const text = this.#text.slice(at, this.#at)
    return kind === 'attribute' && KEYWORD.test(text)
      ? { kind: 'keyword', text: text.toLowerCase(), at }
      : { kind, text, at }
  }

  #passToken(): Token['kind'] {
    if (this.#at === this.#text.length) return 'end'
    if (this.#passQuoted("'")) return 'string'
    if (this.#pass(NUMBER)) return 'number'
    if (this.#pass(SIGN)) return 'sign'
    if (!this.#passName()) {
      const character = String.fromCodePoint(this.#text.codePointAt(this.#at) as number)
      throw filterError(this.#at, `${JSON.stringify(character)} has no meaning here`)
    }
    while (this.#pass(PLACE_STEP) || this.#passField());
    return 'attribute'
  }

  #passField(): boolean {
    if (this.#text[this.#at] !== '.') return false
    this.#at++
    if (!this.#passName()) throw filterError(this.#at, "expected a field's name")
    return true
  }

  #passName(): boolean {
    return this.#pass(NAME_STEP) || this.#passQuoted('"')
  }

  /** Inside, a quote is written twice. */
  #passQuoted(quote: string): boolean {
    const start = this.#at
    while (this.#text[this.#at] === quote) {
      this.#at = this.#text.indexOf(quote, this.#at + 1) + 1
      if (this.#at === 0) throw filterError(start, `this ${quote} is never closed`)
    }
    return this.#at > start
  }

  #pass(pattern: RegExp): boolean {
    pattern.lastIndex = this.#at
    if (!pattern.test(this.#text)) return false
    this.#at = pattern.lastIndex
    return true
  }
}
