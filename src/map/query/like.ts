const PART = /\\(.)|./gsu
const SPECIAL = /[$()*+./?[\\\]^{|}]/

/** The text that every match starts with. */
export function likePrefix(pattern: string): string {
  let prefix = ''
  for (const [part, escaped] of pattern.matchAll(PART)) {
    if (part === '%' || part === '_') break
    prefix += escaped ?? part
  }
  return prefix
}

/**
 * The pieces between the `%`s have fixed lengths, so the first place where each fits is the best, and none is ever tried
 * again. One regular expression for the whole pattern would backtrack without bound.
 */
export function likeTest(pattern: string, ignoresCase: boolean): (text: string) => boolean {
  const sources = ['']
  for (const [part, escaped] of pattern.matchAll(PART)) {
    if (part === '%') sources.push('')
    else sources[sources.length - 1] += part === '_' ? '.' : (escaped ?? part).replace(SPECIAL, '\\$&')
  }
  const pieces = sources.map(
    (source, i) =>
      new RegExp(i === sources.length - 1 ? `${source}$` : source, `su${i === 0 ? 'y' : 'g'}${ignoresCase ? 'i' : ''}`),
  )
  return (text) => {
    let at = 0
    for (const piece of pieces) {
      piece.lastIndex = at
      if (!piece.test(text)) return false
      at = piece.lastIndex
    }
    return true
  }
}
