/** Stable codes: callers and tests compare these, never the messages. */
export type ErrorCode =
  /** A wrong call or config. The CLI exits with 2. */
  | 'CONFIG'
  /** One message cannot be used. It follows `on-error`. */
  | 'BAD_DATA'
  /** The source no longer holds what the state has yet to read, or cannot be read at all. */
  | 'SOURCE'
  /** Another process owns this sink's state, group or destination. */
  | 'CONFLICT'
  /** Stored bytes fail their checks. */
  | 'STATE_DAMAGED'
  /** The outside world has seen more of this sink than its state remembers. */
  | 'STATE_LOST'
  /** The state could not be written. */
  | 'DISK'
  /** A destination is set up in a way that no retry mends. */
  | 'DESTINATION'
  /** A destination refuses a row for good. */
  | 'REJECTED'
  /** It cannot be served just now: a shard is moving, too few members are up, or a server is away. Try again. */
  | 'UNAVAILABLE'
  /** A lock or a permit went with its session. */
  | 'LOCK_LOST'
  /** The history that was asked for is no longer kept. */
  | 'EXPIRED'
  /** The sink or the service no longer runs. */
  | 'STOPPED'

export class UpsinkError extends Error {
  override readonly name = 'UpsinkError'
  readonly code: ErrorCode

  constructor(code: ErrorCode, message: string, options?: ErrorOptions) {
    super(message, options)
    this.code = code
  }
}

/** Names the cause only: the pipeline adds the message's position and the way on. */
export function badData(cause: string): UpsinkError {
  return new UpsinkError('BAD_DATA', cause)
}

export function hasCode<Code extends ErrorCode>(error: unknown, code: Code): error is UpsinkError & { code: Code } {
  return error instanceof UpsinkError && error.code === code
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error)
}

/** The sentence that ends every error which only a rebuild mends. */
export function rebuildAdvice(sink: string): string {
  return `Run again with --rebuild ${sink} to read the source from its start and bring the destinations level.`
}
