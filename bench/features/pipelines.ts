// The real pipeline on messages in memory, laid out as a fetch leaves them.

import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { pino } from 'pino'
import { ABSENT, type Header, type Message } from '../../src/changelog/message.ts'
import { tuneProcess } from '../../src/cli/tuning.ts'
import type { Positions, Source } from '../../src/pipeline/source.ts'
import { type SinkSettings, Table } from '../../src/pipeline/table.ts'
import { DEFAULT_BUDGET_BYTES, MemoryBudget } from '../../src/state/memory-budget.ts'
import { systemClock } from '../../src/support/clock.ts'
import { MemoryLog } from '../../src/testing/memory-log.ts'
import { DEFAULT_THRESHOLDS } from '../../strategies/adaptive.ts'

export const RATE_UNIT = 'messages a second of CPU'
/** The first few also pay for compiling, and for collecting what was left of writing the messages. */
const RUNS = 6
const FETCH_BYTES = 2 ** 20
const NO_HEADERS: readonly Header[] = []
const headers = (): readonly Header[] => NO_HEADERS

export const log = pino({ level: 'silent' })

/** One partition, kept as large buffers and numbers, so that the heap is as empty as a real run's. */
export class Fetches {
  count = 0
  readonly #origin: Message['origin']
  readonly #fetches: { readonly bytes: Buffer; readonly ends: Int32Array }[] = []
  #parts: Buffer[] = []
  #ends: number[] = []

  constructor(partition = 0) {
    this.#origin = { topic: 'orders', partition }
  }

  add(key: Buffer, value: Buffer): void {
    const start = this.#ends.at(-1) ?? 0
    this.#parts.push(key, value)
    this.#ends.push(start + key.length, start + key.length + value.length)
    this.count++
    if (start >= FETCH_BYTES) this.#endFetch()
  }

  #endFetch(): void {
    if (this.#ends.length > 0)
      this.#fetches.push({ bytes: Buffer.concat(this.#parts), ends: Int32Array.from(this.#ends) })
    this.#parts = []
    this.#ends = []
  }

  source(): Source {
    this.#endFetch()
    const fetches = this.#fetches.values()
    const lag = (positions: Positions): number => this.count - ((positions.offset as number | undefined) ?? 0)
    let offset = 0
    return {
      ...new MemoryLog('orders').source(),
      lag,
      markEnd: async () => (positions) => lag(positions) === 0,
      next: async () => {
        const { done, value } = fetches.next()
        if (done) return undefined
        const { bytes, ends } = value
        const first = offset
        const messages: Message[] = []
        for (let i = 0; i < ends.length; i += 2) {
          const keyStart = i === 0 ? 0 : ends[i - 1]
          const keyEnd = ends[i]
          messages.push({
            origin: this.#origin,
            offset: offset++,
            bytes,
            keyStart: keyStart === keyEnd ? ABSENT : keyStart,
            keyEnd,
            valueStart: keyEnd,
            valueEnd: ends[i + 1],
            fault: undefined,
            headers,
          })
        }
        return { messages, sizeBytes: bytes.length, positionsAfter: (count) => ({ offset: first + count }) }
      },
    }
  }
}

/** Opens a table for each of the settings, in a folder that goes afterwards. */
export async function withTables<T>(
  all: readonly Partial<SinkSettings>[],
  work: (tables: Table[]) => Promise<T>,
): Promise<T> {
  const root = await mkdtemp(join(tmpdir(), 'upsink-bench-'))
  const budget = new MemoryBudget(DEFAULT_BUDGET_BYTES, all.length)
  const defaults: SinkSettings = {
    ...{ key: undefined, match: undefined, columns: {}, ttlMs: undefined, onError: 'stop', floodCount: 1 },
    strategy: { type: 'ADAPTIVE', ...DEFAULT_THRESHOLDS },
  }
  const tables = await Promise.all(
    all.map((settings, shard) => {
      const options = { sink: 'orders', dir: join(root, String(shard)), budget, clock: systemClock }
      return Table.open(options, { ...defaults, ...settings }, log)
    }),
  )
  try {
    return await work(tables)
  } finally {
    await Promise.all(tables.map(({ shard }) => shard.close()))
    await rm(root, { recursive: true })
  }
}

/** Messages for each second of processor time, which a busy machine disturbs less than it does the clock. */
export async function rateOf(messageCount: number, work: () => Promise<unknown>): Promise<number> {
  const before = process.cpuUsage()
  await work()
  const { user, system } = process.cpuUsage(before)
  return messageCount / ((user + system) / 1e6)
}

/** Runs the trials in turns, with V8 set as the command sets it, and gives each one's best. */
export async function bestRates(...trials: (() => Promise<number>)[]): Promise<number[]> {
  // The messages are held in memory, which must not count as a full process.
  tuneProcess(Number.POSITIVE_INFINITY)
  const best = trials.map(() => 0)
  for (let run = 0; run < RUNS; run++)
    for (const [i, trial] of trials.entries()) best[i] = Math.max(best[i], await trial())
  return best
}
