import type { ForwardingContext } from './context.ts'
import type { Connection, Destination, Writer } from './destination.ts'
import { remotely } from './outage.ts'

/** The two steps in which forwarding ends. */
export interface Halt {
  /** Nothing new is begun. */
  readonly soon: AbortSignal
  /** The writes that are under way are given up too. */
  readonly now: AbortSignal
}

type Role = Pick<Writer, 'lane' | 'prefix' | 'endpoint' | 'isExactlyOnce' | 'expectsMark' | 'destination'>

/** A connection that is made after the signal has aborted is closed. */
export function connect(
  { host, log }: ForwardingContext,
  destination: Destination,
  role: Role,
  signal: AbortSignal,
): Promise<Connection> {
  const writer = { sink: host.sink, shard: host.shard, epoch: host.epoch, table: host.table(), log, ...role }
  return remotely(async () => {
    // To connect is to fence, which a former owner must not do to the next.
    await host.share?.whenSure(signal)
    // A connector may tie its connection to this signal, which must not cut a write short later.
    const attempt = new AbortController()
    const abort = (): void => attempt.abort(signal.reason)
    signal.addEventListener('abort', abort)
    const connection = await destination
      .connect(writer, attempt.signal)
      .finally(() => signal.removeEventListener('abort', abort))
    if (signal.aborted) await connection.close()
    return connection
  }, signal)
}

/** A connection that fails to close is gone all the same. */
export async function disconnect({ log }: ForwardingContext, connection: Connection | undefined): Promise<void> {
  try {
    await connection?.close()
  } catch (error) {
    log.debug({ err: error }, 'A connection did not close cleanly')
  }
}

/** Names a lane's stream of batches for the receiver. */
export function conversationOf({ host, ledger }: ForwardingContext, lane: number): string {
  return `${host.stateId}.${host.shard}.${ledger.progress.conversation}.${lane}`
}
