/** What a terminal would act on or hide: controls, line separators, changes of direction, and invisible marks. */
const ACTIVE = /[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}\u200b\u2060\ufeff]/gu
const SHORT_ESCAPES: Readonly<Record<string, string>> = { '\n': '\\n', '\r': '\\r', '\t': '\\t' }

/** Users' text for a terminal, on one line. The escapes are JSON's. */
export function harmless(text: string): string {
  return text.replace(
    ACTIVE,
    (found) => SHORT_ESCAPES[found] ?? `\\u${found.charCodeAt(0).toString(16).padStart(4, '0')}`,
  )
}

/** As `harmless`, but the lines stay lines. */
export function harmlessLines(text: string): string {
  return text.split('\n').map(harmless).join('\n')
}
