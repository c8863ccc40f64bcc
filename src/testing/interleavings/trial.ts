import { canonicalJson, parseRowObject, type RowObject } from '../../changelog/values.ts'
import type { ParsedConfig } from '../../config/schema.ts'
import { type Explanation, explainKey } from '../../service/explain.ts'
import type { TestMessage } from '../messages.ts'
import { startKit } from '../replay.ts'

export type SinkConfig = ParsedConfig['sinks'][string]

export interface Outcome {
  /** By the encoded key, as Latin-1 text. */
  readonly rows: ReadonlyMap<string, Buffer>
  readonly deadLetters: number
  /** Of the key that was asked about, if the table ever had a row. */
  readonly explanation: Explanation | undefined
}

/** Runs one sink alone, with nothing that follows its table, on a fresh state each time. */
export class Trials {
  readonly #config: ParsedConfig
  readonly #name: string

  constructor(config: ParsedConfig, name: string) {
    this.#config = config
    this.#name = name
  }

  get sink(): SinkConfig {
    return this.#config.sinks[this.#name]
  }

  /** A message that is bad only in this order is kept as a dead letter, so that it shows in the table. */
  async run(messages: readonly TestMessage[], changed: Partial<SinkConfig> = {}, key?: string): Promise<Outcome> {
    const sink = {
      ...this.sink,
      destinations: undefined,
      map: undefined,
      segments: undefined,
      'on-error': 'dead-letter' as const,
      'dead-letters': { flood: Number.POSITIVE_INFINITY },
      ...changed,
    }
    const config = { ...this.#config, forwarding: undefined, sinks: { ...this.#config.sinks, [this.#name]: sink } }
    const kit = await startKit(config, { sink: this.#name, batchSize: 1000 })
    try {
      await kit.send(messages)
      await kit.drain()
      const [{ table, local }] = kit.service.runners
      const rows = new Map<string, Buffer>()
      for await (const page of local.reader.pages())
        for (const one of page) rows.set(one.key.toString('latin1'), one.row)
      const canExplain = key !== undefined && table.catalog.shape !== undefined
      const explanation = canExplain ? await explainKey(table, Buffer.from(key, 'latin1')) : undefined
      return { rows, deadLetters: table.counters.value.deadLetters, explanation }
    } finally {
      await kit.close()
    }
  }
}

export function rowOf({ rows }: Outcome, key: string): RowObject | undefined {
  const row = rows.get(key)
  return row && parseRowObject(row)
}

export function agreeOn(key: string, one: Outcome, other: Outcome): boolean {
  const [a, b] = [one.rows.get(key), other.rows.get(key)]
  if (!a || !b) return a === b
  return a.equals(b) || canonicalJson(parseRowObject(a)) === canonicalJson(parseRowObject(b))
}

export function differingKeys(one: Outcome, other: Outcome): string[] {
  return [...new Set([...one.rows.keys(), ...other.rows.keys()])].filter((key) => !agreeOn(key, one, other)).sort()
}
