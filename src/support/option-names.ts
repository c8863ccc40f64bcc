import { UpsinkError } from './errors.ts'

/** A mistyped option would otherwise go unheeded. */
export function checkOptionNames<Options extends object>(
  options: Options,
  names: readonly (keyof Options & string)[],
): void {
  const unknown = Object.keys(options).find((name) => !names.includes(name as keyof Options & string))
  if (unknown !== undefined)
    throw new UpsinkError('CONFIG', `There is no option ${unknown}; there are: ${names.join(', ')}.`)
}
