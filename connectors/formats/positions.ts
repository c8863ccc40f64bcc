import type { LogPosition } from '../../src/changelog/change.ts'

/** A position that is partly unknown compares with none. */
export function wholePosition(parts: number[]): LogPosition | undefined {
  for (const part of parts) if (!Number.isSafeInteger(part) || part < 0) return undefined
  return parts
}

let lastFile = ''
let lastNumber = Number.NaN

/** The number that ends a name such as `mysql-bin.000012`, or NaN. Names do not sort: 1000000 follows 999999. */
export function binlogNumber(file: string): number {
  if (file !== lastFile) {
    lastFile = file
    lastNumber = Number(/\.(\d{1,15})$/.exec(file)?.[1])
  }
  return lastNumber
}
