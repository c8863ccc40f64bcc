import type { TableRow } from '../outbox/host.ts'
import type { ScanRange } from '../pipeline/table-reader.ts'
import type { DiffRow } from './calls.ts'

export interface Segments {
  get(key: Buffer, asOfMs?: number): Promise<Buffer | undefined>
  pages(range: ScanRange, asOfMs?: number): AsyncIterable<readonly TableRow[]>
  diff(range: ScanRange, sinceMs: number, untilMs?: number): AsyncIterable<readonly DiffRow[]>
  rewrite(): Promise<void>
  close(): Promise<void>
}
