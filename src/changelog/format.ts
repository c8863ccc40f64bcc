import type { Change } from './change.ts'
import type { Message } from './message.ts'

/** How another thread makes a format that gives the same changes, from a message's key, value and headers alone. */
export interface FormatRecipe {
  /** Plain data, with no secrets. */
  readonly options: unknown
  /** What `prepare` has fetched for this id, if anything. */
  schemaTexts(id: number): readonly string[] | undefined
}

/** Turns messages into changes. One instance serves one sink; it may cache, but its results depend on the message alone. */
export interface Format {
  /** A user's own format has none. */
  readonly recipe?: FormatRecipe | undefined

  /**
   * Fetches what `decode` will need for these messages, such as their schemas. It retries through any outage until the
   * signal aborts, and leaves a message that is at fault for `decode` to refuse.
   */
  prepare?(messages: readonly Message[], signal: AbortSignal): Promise<void>

  /**
   * Appends the message's changes to `changes`: none for a heartbeat or DDL. Rows are already decoded to the spelling
   * of their column types. Throws BAD_DATA for a message that it cannot read; the caller then drops what was appended.
   */
  decode(message: Message, changes: Change[]): void
}
