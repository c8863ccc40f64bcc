import type { ExactNumber } from '../../changelog/values.ts'

export type Scalar = null | boolean | string | number | bigint | ExactNumber
export type Comparison = '=' | '!=' | '<' | '<=' | '>' | '>='

/**
 * A test of one attribute, which is a path such as `address.city`, `tags[0]` or `lines[any].sku`, the name of an
 * extractor, `__key` or `this`. What is missing is null. Only values of one type compare, and `!=` is the opposite of `=`.
 */
export type Condition =
  | { readonly op: Comparison; readonly attribute: string; readonly value: Scalar }
  | { readonly op: 'between'; readonly attribute: string; readonly from: Scalar; readonly to: Scalar }
  | { readonly op: 'in'; readonly attribute: string; readonly values: readonly Scalar[] }
  | { readonly op: 'like' | 'ilike'; readonly attribute: string; readonly pattern: string }

/** Plain data, so that any engine can run it. */
export type Predicate =
  | Condition
  | { readonly op: 'and' | 'or'; readonly predicates: readonly Predicate[] }
  | { readonly op: 'not'; readonly predicate: Predicate }

/** A predicate, or its text, as in `status = 'paid' AND amount BETWEEN 1 AND 9`. */
export type Where = Predicate | string

function comparison(op: Comparison): (attribute: string, value: Scalar) => Predicate {
  return (attribute, value) => ({ op, attribute, value })
}

export const Predicates = {
  equal: comparison('='),
  notEqual: comparison('!='),
  lessThan: comparison('<'),
  lessEqual: comparison('<='),
  greaterThan: comparison('>'),
  greaterEqual: comparison('>='),
  isNull: (attribute: string): Predicate => ({ op: '=', attribute, value: null }),
  /** Both ends are included. */
  between: (attribute: string, from: Scalar, to: Scalar): Predicate => ({ op: 'between', attribute, from, to }),
  in: (attribute: string, values: Iterable<Scalar>): Predicate => ({ op: 'in', attribute, values: [...values] }),
  /** `%` is any text and `_` is one character. A backslash makes the next character plain. */
  like: (attribute: string, pattern: string): Predicate => ({ op: 'like', attribute, pattern }),
  /** As `like`, whatever the case. */
  ilike: (attribute: string, pattern: string): Predicate => ({ op: 'ilike', attribute, pattern }),
  /** Of none, it passes everything. */
  and: (...predicates: Predicate[]): Predicate => ({ op: 'and', predicates }),
  /** Of none, it passes nothing. */
  or: (...predicates: Predicate[]): Predicate => ({ op: 'or', predicates }),
  not: (predicate: Predicate): Predicate => ({ op: 'not', predicate }),
} as const
