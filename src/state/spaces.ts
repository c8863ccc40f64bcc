/** The first byte of each record's key says what the record is. docs/architecture.md lists what follows it. */
export const Space = {
  checkpoint: 0,
  document: 1,
  history: 2,
  mapRow: 3,
  mapIndex: 4,
  sourceRow: 5,
  keyChange: 6,
  heldQueue: 7,
  heldMessage: 8,
  deadLetter: 9,
  movedRow: 10,
  routedRow: 11,
  /** In a cluster, a row that the state before a rebuild left at destinations. */
  leftRow: 30,
  /** In a cluster, what the changelog holds of a large record. */
  chain: 31,
} as const

export type Space = (typeof Space)[keyof typeof Space]

export function keyIn(space: Space, ...parts: Uint8Array[]): Buffer {
  return Buffer.concat([Buffer.of(space), ...parts])
}

/** Six bytes that sort as the numbers do. */
export function ordinal(value: number): Buffer {
  const bytes = Buffer.allocUnsafe(6)
  bytes.writeUIntBE(value, 0, 6)
  return bytes
}

export function wholeSpace(space: Space): { readonly gte: Buffer; readonly lt: Buffer } {
  return { gte: Buffer.of(space), lt: Buffer.of(space + 1) }
}
