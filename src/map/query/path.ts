import { UpsinkError } from '../../support/errors.ts'
import { LIMITS } from '../../support/limits.ts'

/** `[any]`: every item of an array. */
export const ANY_ITEM = -1

/** A field's name, or a place in an array. */
export type Step = string | number

/** Where an attribute starts: in the value, or in the key. */
export interface Path {
  readonly root: 'this' | '__key'
  readonly steps: readonly Step[]
}

const STEP = /\.(?:"((?:[^"]|"")*)"|([^."[\]]+))|\[(\d{1,9}|any|\*)\]/iy

function readPath(attribute: string): Path | string {
  const text = `.${attribute}`
  const steps: Step[] = []
  let root: Path['root'] = 'this'
  for (let at = 0; at < text.length; at = STEP.lastIndex) {
    STEP.lastIndex = at
    const match = STEP.exec(text)
    if (!match) return 'expected a path such as total, address.city, tags[0] or lines[any]."unit price"'
    const [, quoted, name, place] = match
    if (at === 0 && (name === 'this' || name === '__key')) root = name
    else if (place !== undefined) steps.push(/\d/.test(place) ? Number(place) : ANY_ITEM)
    else steps.push(name ?? quoted.replaceAll('""', '"'))
    if (steps.length > LIMITS.nestingDepth) return `a path may have at most ${LIMITS.nestingDepth} steps`
  }
  return { root, steps }
}

export function attributeProblem(attribute: string): string | undefined {
  const path = readPath(attribute)
  return typeof path === 'string' ? path : undefined
}

export function parsePath(attribute: string): Path {
  const path = readPath(attribute)
  if (typeof path !== 'string') return path
  throw new UpsinkError('CONFIG', `The attribute ${JSON.stringify(attribute.slice(0, 100))} is not valid: ${path}.`)
}

export const PLAIN_NAME = /[\p{L}_$][\p{L}\p{M}\p{N}_$]*/u
const WHOLE_PLAIN_NAME = new RegExp(`^${PLAIN_NAME.source}$`, 'u')

/** The words of the text filter. A column with such a name is written in double quotes. */
export const KEYWORD = /^(and|or|not|between|in|like|ilike|is|null|true|false)$/i

/** One spelling for each path, which the text filter reads too. */
export function printPath({ root, steps }: Path): string {
  const hasRoot = root === '__key' || typeof steps[0] !== 'string'
  const parts = steps.map((step, i) => {
    if (typeof step === 'number') return `[${step === ANY_ITEM ? 'any' : step}]`
    const isFirst = i === 0 && !hasRoot
    const isTaken = isFirst && (KEYWORD.test(step) || step === 'this' || step === '__key')
    const name = WHOLE_PLAIN_NAME.test(step) && !isTaken ? step : `"${step.replaceAll('"', '""')}"`
    return isFirst ? name : `.${name}`
  })
  return (hasRoot ? root : '') + parts.join('')
}
