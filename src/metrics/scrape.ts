import { AggregatorRegistry } from 'prom-client'

export type Labels = Readonly<Record<string, string>>

/** A name that ends in `_total` is a counter's, and any other a gauge's. With no value there is no sample. */
export type Metric<Source> = readonly [
  name: string,
  help: string,
  read: (source: Source) => number | boolean | null | undefined,
]

interface Family {
  readonly name: string
  readonly help: string
  readonly type: 'counter' | 'gauge' | 'histogram'
  readonly aggregator: 'sum'
  readonly values: { readonly metricName?: string; readonly labels: Labels; readonly value: number }[]
}

/** The samples of one scrape. Those with the same name and labels, such as several shards', are added up. */
export class Scrape {
  readonly #families = new Map<string, Family>()

  add<Source>(metrics: readonly Metric<Source>[], source: Source, labels: Labels = {}): void {
    for (const [name, help, read] of metrics) {
      const value = read(source)
      if (value === undefined || value === null) continue
      this.#valuesOf(name, help, name.endsWith('_total') ? 'counter' : 'gauge').push({ labels, value: Number(value) })
    }
  }

  set(name: string, help: string, value: number | boolean, labels: Labels = {}): void {
    this.add([[name, help, () => value]], undefined, labels)
  }

  /** A gauge for each choice, which is 1 for the present one alone. */
  addChoice(name: string, help: string, choices: readonly string[], present: string, labels: Labels): void {
    for (const state of choices) this.set(name, help, state === present, { ...labels, state })
  }

  /** `counts` has one more class than there are bounds. */
  addHistogram(
    name: string,
    help: string,
    { bounds, counts, sum }: { bounds: readonly number[]; counts: readonly number[]; sum: number },
    labels: Labels,
  ): void {
    const values = this.#valuesOf(name, help, 'histogram')
    let total = 0
    for (const [i, count] of counts.entries()) {
      total += count
      values.push({
        metricName: `${name}_bucket`,
        labels: { ...labels, le: String(bounds[i] ?? '+Inf') },
        value: total,
      })
    }
    values.push(
      { metricName: `${name}_sum`, labels, value: sum },
      { metricName: `${name}_count`, labels, value: total },
    )
  }

  #valuesOf(name: string, help: string, type: Family['type']): Family['values'] {
    const family = this.#families.get(name) ?? { name, help, type, aggregator: 'sum', values: [] }
    this.#families.set(name, family)
    return family.values
  }

  async render(): Promise<{ contentType: string; text: string }> {
    const registry = AggregatorRegistry.aggregate([[...this.#families.values()]])
    return { contentType: registry.contentType, text: await registry.metrics() }
  }
}
