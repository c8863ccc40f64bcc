import type { MapConfig } from '../config/schema.ts'
import { PLAIN_NAME, parsePath } from '../query/path.ts'

const WHOLE_NAME = new RegExp(`^${PLAIN_NAME.source}$`, 'u')

/** An attribute as members spell it. Undefined for one that only this process can find. */
export function memberAttribute(attribute: string, { attributes }: Pick<MapConfig, 'attributes'>): string | undefined {
  const { root, steps } = parsePath(attribute)
  const isPlain = steps.every((step) => typeof step === 'number' || WHOLE_NAME.test(step))
  if (!isPlain || (root === 'this' && (typeof steps[0] !== 'string' || Object.hasOwn(attributes, steps[0]))))
    return undefined
  const path = steps.map((step) => (typeof step === 'string' ? `.${step}` : `[${step < 0 ? 'any' : step}]`)).join('')
  return root === 'this' ? path.slice(1) : root + path
}
