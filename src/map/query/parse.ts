// filter     = all { OR all }
// all        = term { AND term }
// term       = NOT term | "(" filter ")" | TRUE | FALSE | attribute [ test ]
// test       = sign value | IS [NOT] NULL | [NOT] ( BETWEEN value AND value | IN "(" values ")" | (LIKE | ILIKE) 'text' )
// value      = 'text' | number | TRUE | FALSE | NULL

import { parseValue } from '../../changelog/values.ts'
import { messageOf } from '../../support/errors.ts'
import { FILTER_LIMITS } from './limits.ts'
import { attributeProblem } from './path.ts'
import { type Comparison, type Predicate, Predicates, type Scalar } from './predicate.ts'
import { filterError, Tokens } from './tokens.ts'

const COMPARISONS: Record<string, Comparison | undefined> = {
  '=': '=',
  '==': '=',
  '!=': '!=',
  '<>': '!=',
  '<': '<',
  '<=': '<=',
  '>': '>',
  '>=': '>=',
}

/** Reads a text filter. Its errors have the code CONFIG, and name the character at fault. */
export function parseWhere(text: string): Predicate {
  if (text.length > FILTER_LIMITS.characters) {
    throw filterError(FILTER_LIMITS.characters, `it is longer than the limit of ${FILTER_LIMITS.characters} characters`)
  }
  return new Parser(text).whole()
}

class Parser {
  readonly #tokens: Tokens
  #conditions = 0

  constructor(text: string) {
    this.#tokens = new Tokens(text)
  }

  whole(): Predicate {
    const predicate = this.#filter(0)
    if (this.#tokens.next.kind !== 'end') throw this.#tokens.unexpected('AND, OR or the end')
    return predicate
  }

  #filter(depth: number): Predicate {
    return this.#joined('or', () => this.#joined('and', () => this.#term(depth)))
  }

  #joined(op: 'and' | 'or', part: () => Predicate): Predicate {
    const predicates = [part()]
    while (this.#tokens.takes(op)) predicates.push(part())
    return predicates.length === 1 ? predicates[0] : { op, predicates }
  }

  #term(depth: number): Predicate {
    const tokens = this.#tokens
    const { at } = tokens.next
    if (depth > FILTER_LIMITS.nestingDepth) {
      throw filterError(at, `it is nested deeper than the limit of ${FILTER_LIMITS.nestingDepth}`)
    }
    if (tokens.takes('not')) return Predicates.not(this.#term(depth + 1))
    if (tokens.takes('(')) {
      const inner = this.#filter(depth + 1)
      tokens.expect(')')
      return inner
    }
    if (++this.#conditions > FILTER_LIMITS.conditions) {
      throw filterError(at, `it has more than the limit of ${FILTER_LIMITS.conditions} conditions; use IN`)
    }
    if (tokens.takes('true')) return Predicates.and()
    if (tokens.takes('false')) return Predicates.or()
    if (tokens.next.kind !== 'attribute') throw tokens.unexpected("a column's name")
    const problem = attributeProblem(tokens.next.text)
    if (problem) throw filterError(at, problem)
    return this.#test(tokens.take().text)
  }

  #test(attribute: string): Predicate {
    const tokens = this.#tokens
    const op = tokens.next.kind === 'sign' ? COMPARISONS[tokens.next.text] : undefined
    if (op) {
      tokens.take()
      return { op, attribute, value: this.#value() }
    }
    if (tokens.takes('is')) {
      const op = tokens.takes('not') ? '!=' : '='
      tokens.expect('null')
      return { op, attribute, value: null }
    }
    if (tokens.takes('not')) {
      const negated = this.#wordedTest(attribute)
      if (!negated) throw tokens.unexpected('BETWEEN, IN, LIKE or ILIKE')
      return Predicates.not(negated)
    }
    const test = this.#wordedTest(attribute)
    if (test) return test
    if (['', ')', 'and', 'or'].includes(tokens.next.text)) return Predicates.equal(attribute, true)
    throw tokens.unexpected('a comparison, BETWEEN, IN, LIKE or IS')
  }

  #wordedTest(attribute: string): Predicate | undefined {
    const tokens = this.#tokens
    if (tokens.takes('between')) {
      const from = this.#value()
      tokens.expect('and')
      return Predicates.between(attribute, from, this.#value())
    }
    if (tokens.takes('in')) return Predicates.in(attribute, this.#values())
    if (tokens.takes('like')) return Predicates.like(attribute, this.#pattern())
    return tokens.takes('ilike') ? Predicates.ilike(attribute, this.#pattern()) : undefined
  }

  #values(): Scalar[] {
    const values: Scalar[] = []
    this.#tokens.expect('(')
    while (!this.#tokens.takes(')')) {
      if (values.length > 0 && !this.#tokens.takes(',')) throw this.#tokens.unexpected('"," or ")"')
      values.push(this.#value())
    }
    return values
  }

  #pattern(): string {
    const { kind, at } = this.#tokens.next
    if (kind !== 'string') throw this.#tokens.unexpected('a pattern in single quotes')
    const pattern = this.#value() as string
    if (pattern.length <= FILTER_LIMITS.patternCharacters) return pattern
    throw filterError(at, `the pattern is longer than the limit of ${FILTER_LIMITS.patternCharacters} characters`)
  }

  #value(): Scalar {
    const tokens = this.#tokens
    const { kind, text, at } = tokens.next
    if (kind === 'string') return tokens.take().text.slice(1, -1).replaceAll("''", "'")
    if (kind === 'number') return exactNumber(tokens.take().text, at)
    if (kind === 'keyword' && ['true', 'false', 'null'].includes(text)) return JSON.parse(tokens.take().text)
    throw tokens.unexpected('a number, TRUE, FALSE, NULL or text in single quotes')
  }
}

/** SQL allows spellings that JSON does not, such as `+1`, `.5` and `007`. */
function exactNumber(text: string, at: number): Scalar {
  const [, sign, whole, fraction, exponent] = /^\+?(-?)0*(\d*)\.?(\d*)(.*)$/.exec(text) as RegExpExecArray
  try {
    return parseValue(Buffer.from(`${sign}${whole || '0'}${fraction && '.'}${fraction}${exponent}`)) as Scalar
  } catch (error) {
    throw filterError(at, messageOf(error))
  }
}
