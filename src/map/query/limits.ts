/** A filter past one of these is refused at once. docs/map.md lists them. */
export const FILTER_LIMITS = {
  characters: 2 ** 20,
  nestingDepth: 128,
  conditions: 10_000,
  patternCharacters: 4096,
} as const
