import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { pino } from 'pino'
import { BehaviorSubject } from 'rxjs'
import { onTestFinished } from 'vitest'
import { NO_TYPES, type TableShape } from '../../src/changelog/columns.ts'
import { parseRow } from '../../src/changelog/json-reader.ts'
import { KeyEncoder } from '../../src/changelog/key.ts'
import { NO_TTL, writeNetChange } from '../../src/changelog/net-changes.ts'
import type { Destination } from '../../src/outbox/destination.ts'
import type { FrozenTable, OutboxEntry, OutboxHost } from '../../src/outbox/host.ts'
import { Outbox } from '../../src/outbox/outbox.ts'
import type { DestinationPlan, Terms } from '../../src/outbox/plan.ts'
import { ByteWriter } from '../../src/support/bytes.ts'
import { scratchDir } from '../support/scratch.ts'

/** A row to put, as an object or as JSON, or the key of one to delete. */
export type Edit = { put: object | string; ttlMs?: number } | { remove: object | string; ttlMs?: number }

export const put = (id: unknown, v: unknown, ttlMs?: number): Edit => ({ put: { id, v }, ttlMs })
export const remove = (id: unknown): Edit => ({ remove: { id } })
export const range = (count: number) => [...Array(count).keys()]

/** A table and its journal in memory. It trims all that is released at once, so reading too far back fails. */
export class FakeHost implements OutboxHost {
  sink = 'orders'
  shard = 0
  stateId = 'state-1'
  epoch = 0
  isRebuilt = false
  dir = join(scratchDir(), 'outbox')
  readonly logs: any[] = []
  readonly log = pino({}, { write: (line) => this.logs.push(JSON.parse(line)) })
  /** Time moves only when a test moves it, and the outbox's waits are cut a hundredfold. */
  nowMs = 1_000_000
  readonly sleeps: number[] = []
  readonly clock = {
    nowMs: () => this.nowMs,
    sleep: (durationMs: number, signal?: AbortSignal) => {
      this.sleeps.push(durationMs)
      return sleep(durationMs / 100, undefined, { signal })
    },
  }
  shape: TableShape | undefined = { key: ['id'], types: NO_TYPES }
  readonly durable$ = new BehaviorSubject(0)
  rows = new Map<string, Buffer>()
  entries: OutboxEntry[] = []
  released = 0
  readonly holds = new Set<{ reason: string }>()
  readonly deadLetters: { key: string; value?: string; cause: string }[] = []
  caughtUp = () => Promise.resolve()

  table() {
    return this.shape
  }

  commit(...edits: Edit[]): number {
    const { key: columns, types } = this.shape ?? { key: [], types: NO_TYPES }
    const encoder = new KeyEncoder(columns, 'key')
    const out = new ByteWriter()
    for (const edit of edits) {
      const given = 'put' in edit ? edit.put : edit.remove
      const json = Buffer.from(typeof given === 'string' ? given : JSON.stringify(given))
      const key = encoder.encode(parseRow(json), types)
      const previous = this.rows.get(key.toString('hex'))
      if ('put' in edit) this.rows.set(key.toString('hex'), json)
      else if (!this.rows.delete(key.toString('hex'))) continue
      writeNetChange(out, key, previous, 'put' in edit ? json : undefined, edit.ttlMs ?? NO_TTL)
    }
    this.entries.push({ sequence: this.entries.length + 1, timeMs: ++this.nowMs, changes: out.copy() })
    this.durable$.next(this.entries.length)
    return this.entries.length
  }

  /** The rows as JSON, sorted. */
  contents(): string[] {
    return [...this.rows.values()].map(String).sort()
  }

  async read(sequence: number, maxBytes: number) {
    if (sequence < this.released) throw new Error(`commit ${sequence + 1} was released`)
    let [end, bytes] = [sequence, 0]
    while (end < this.entries.length && (end === sequence || bytes < maxBytes))
      bytes += this.entries[end++].changes.length
    return this.entries.slice(sequence, end)
  }

  bytesAfter(sequence: number) {
    return this.entries.slice(sequence).reduce((sum, { changes }) => sum + changes.length, 0)
  }

  release(sequence: number) {
    this.released = Math.max(this.released, sequence)
  }

  freeze<T>(work: (table: FrozenTable) => Promise<T>) {
    const rows = new Map(this.rows)
    return work({
      sequence: this.entries.length,
      timeMs: this.entries.at(-1)?.timeMs ?? 0,
      async *pages() {
        yield [...rows.keys()].sort().map((key) => ({ key: Buffer.from(key, 'hex'), row: rows.get(key)! }))
      },
    })
  }

  holdIntake(reason: string) {
    const hold = { reason }
    this.holds.add(hold)
    return () => void this.holds.delete(hold)
  }

  async deadLetter({ key, value, cause }: { key: Buffer; value: Buffer | undefined; cause: string }) {
    this.deadLetters.push({ key: String(key), value: value?.toString(), cause })
  }

  /** Opens an outbox that is closed when the test ends. `settled` waits until all that is committed is delivered. */
  async open(...plans: DestinationPlan[]) {
    this.epoch++
    const outbox = await Outbox.open(this, plans)
    onTestFinished(() => outbox.close())
    return Object.assign(outbox, { settled: (name?: string) => outbox.delivered(this.entries.length, name) })
  }
}

export type PlanChanges = Partial<Omit<DestinationPlan, 'terms'>> & { terms?: Partial<Terms> }

export function planOf(destination: Destination, { terms, ...changes }: PlanChanges = {}): DestinationPlan {
  return {
    name: 'replica',
    destination,
    target: 'fake',
    address: 'here',
    qos: destination.guarantee,
    terms: { prefix: '', defaultTtlMs: NO_TTL, overridesTtl: false, onExpiry: 'discard', ...terms },
    redirects: new Map(),
    onError: 'stop',
    retry: { baseMs: 100, multiplier: 2, maxMs: 400, jitter: 0 },
    batch: { count: 1000, bytes: 2 ** 20 },
    lingerMs: 0,
    routing: 'hash',
    placement: 'per-member',
    quotaBytes: 2 ** 30,
    memoryBytes: 2 ** 20,
    ...changes,
  }
}

export async function eventually(isMet: () => unknown): Promise<void> {
  for (const deadline = Date.now() + 50_000; !(await isMet()); await sleep(2)) {
    if (Date.now() > deadline) throw new Error(`never met: ${isMet}`)
  }
}
