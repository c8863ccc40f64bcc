/** Input past one of these is refused at once. docs/guarantees.md lists them. */
export const LIMITS = {
  messageBytes: 64 * 2 ** 20,
  nestingDepth: 128,
  columns: 10_000,
  keyBytes: 16 * 2 ** 10,
  exponent: 1_000_000_000,
} as const
