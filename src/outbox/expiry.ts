import type { TableShape } from '../changelog/columns.ts'
import { keyJson } from '../changelog/key.ts'
import type { NetChange } from '../changelog/net-changes.ts'
import { hasCode } from '../support/errors.ts'
import { expiresAtMs } from './change-merger.ts'
import { plainRowOf } from './comparison.ts'
import type { ForwardingContext } from './context.ts'
import type { Destination } from './destination.ts'
import { connect, conversationOf, disconnect, type Halt } from './link.ts'
import { remotely } from './outage.ts'
import type { OpenWindow } from './window.ts'

const SWEEP_LIMITS = { count: 1000, bytes: 2 ** 19 }

/** A dead letter's key is the key's columns, and its value the row; both as JSON. */
export function deadLetter({ host, plan }: ForwardingContext, table: TableShape, change: NetChange, cause: string) {
  const row = plainRowOf(plan.destination, change.row)
  const value = row && Buffer.from(row)
  return host.deadLetter({ destination: plan.name, key: Buffer.from(keyJson(table, change.key)), value, cause })
}

/** Does what the window's terms say with the changes in the lane's `sweep`, and then ends the sweep. */
export async function sweepExpired(context: ForwardingContext, window: OpenWindow, lane: number, halt: Halt) {
  const { ledger, counters, log, plan } = context
  const progress = ledger.progress.lanes[lane]
  const { sweep } = progress
  if (!sweep) return
  const { table, record } = window
  const { onExpiry, errorHandling = '' } = record.terms
  const isDue = (change: NetChange): boolean =>
    expiresAtMs(change) > progress.expiredUntilMs && expiresAtMs(change) <= sweep.untilMs
  for (;;) {
    halt.soon.throwIfAborted()
    const { changes, done } = window.cut(lane, sweep.done, SWEEP_LIMITS, isDue)
    if (changes.length === 0) break
    if (onExpiry === 'log') {
      for (const { key, isDelete } of changes) log.warn({ key: keyJson(table, key), isDelete }, 'A change has expired')
    } else if (onExpiry === 'redirect') {
      await ledger.save()
      const target = plan.redirects.get(errorHandling)
      const isTaken = target && (await redirect(context, target, changes, window, lane, halt))
      if (!isTaken) for (const change of changes) await deadLetter(context, table, change, 'its time-to-live ran out')
      progress.batch++
    }
    sweep.done = done
    counters.expired += changes.length
  }
  progress.expiredUntilMs = sweep.untilMs
  progress.sweep = undefined
  await ledger.save()
}

/** At least once, in a conversation of its own. Says whether the target took the changes. */
async function redirect(
  context: ForwardingContext,
  target: Destination,
  changes: NetChange[],
  window: OpenWindow,
  lane: number,
  halt: Halt,
): Promise<boolean> {
  const destination = `${context.plan.name}.expired`
  const role = { destination, lane, prefix: '', endpoint: target.endpoints?.[0], isExactlyOnce: false }
  const connection = await connect(context, target, role, halt.soon)
  const conversation = `${conversationOf(context, lane)}.expired`
  const sequence = context.ledger.progress.lanes[lane].batch
  const batch = {
    changes,
    table: window.table,
    commit: window.commitOf(context.host),
    mark: '',
    conversation,
    sequence,
  }
  try {
    await context.host.share?.whenSure(halt.soon)
    await remotely(() => connection.write(batch), halt.now)
    return true
  } catch (error) {
    if (hasCode(error, 'REJECTED')) return false
    throw error
  } finally {
    await disconnect(context, connection)
  }
}
