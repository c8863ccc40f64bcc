/** A seeded xorshift, so that a workload is the same on every machine. */
export class Random {
  #state: number

  constructor(seed: number) {
    this.#state = seed >>> 0 || 1
    for (let i = 0; i < 20; i++) this.share()
  }

  /** From 0 up to 1. */
  share(): number {
    this.#state ^= this.#state << 13
    this.#state ^= this.#state >>> 17
    this.#state ^= this.#state << 5
    return (this.#state >>> 0) / 2 ** 32
  }

  below(bound: number): number {
    return Math.floor(this.share() * bound)
  }

  pick<Item>(items: readonly Item[]): Item {
    return items[this.below(items.length)]
  }

  words(count: number): string {
    return Array.from({ length: count }, () => this.below(2 ** 32).toString(36)).join(' ')
  }
}
