import type { SinkStatus } from '../../service/sink.ts'

const KEPT_SECONDS = 300
/** A sink that is behind takes its messages in bursts, so a rate is the mean of a few samples. */
const RATE_SAMPLES = 3

/** A sink's rate and lag, since the page was opened. */
export class Trend {
  readonly seconds: number[] = []
  readonly rates: (number | null)[] = []
  readonly lags: (number | null)[] = []
  #roles = ''
  #recent: { second: number; messages: number }[] = []

  /** With no status, the plots get a gap. */
  add(second: number, status: SinkStatus | undefined): void {
    const messages = status?.counters?.messages
    // A count falls when its sink is rebuilt, and leaps when a shard moves.
    const roles = String(status?.cluster?.shards.map(({ role, isRestoring }) => role + isRestoring))
    if (messages === undefined || messages < (this.#recent.at(-1)?.messages ?? 0) || roles !== this.#roles)
      this.#recent = []
    this.#roles = roles
    const [first] = this.#recent
    this.seconds.push(second)
    this.lags.push(status?.lag ?? null)
    this.rates.push(first && messages !== undefined ? (messages - first.messages) / (second - first.second) : null)
    if (messages !== undefined) this.#recent = [...this.#recent, { second, messages }].slice(-RATE_SAMPLES)
    const spent = this.seconds.findIndex((kept) => kept >= second - KEPT_SECONDS)
    for (const series of [this.seconds, this.rates, this.lags]) series.splice(0, spent)
  }
}
