// A mark is a JSON object that a destination stores with each batch of a lane. Version 1:
//
//   v             1
//   state, shard  whose commits these are
//   lane          whose mark this is
//   sequence      the last commit that the batch's window covers, and timeMs, that commit's time
//   conversation  the ledger's; it is new for each state, target and prefix
//   window        the window's number in that ledger
//   done          how many of the window's changes are behind the lane once the batch is applied
//   batch         the batch's sequence in the conversation

import { rebuildAdvice, UpsinkError } from '../support/errors.ts'
import type { ForwardingContext } from './context.ts'
import type { CommitStamp } from './destination.ts'
import type { LaneProgress, WindowRecord } from './ledger.ts'
import { needsNoBacklog } from './progress.ts'

const VERSION = 1

interface Mark extends CommitStamp {
  readonly v: number
  readonly state: string
  readonly shard: number
  readonly lane: number
  readonly conversation: string
  readonly window: number
  readonly done: number
  readonly batch: number
}

export function markOf({ host, ledger }: ForwardingContext, window: WindowRecord, lane: number, done: number): string {
  const { conversation, lanes } = ledger.progress
  const { sequence, timeMs, number } = window
  const place = { conversation, window: number, done, batch: lanes[lane].batch }
  return JSON.stringify({
    v: VERSION,
    state: host.stateId,
    shard: host.shard,
    lane,
    sequence,
    timeMs,
    ...place,
  } satisfies Mark)
}

function parseMark(text: string): Mark {
  let mark: Partial<Mark> | null = null
  try {
    mark = JSON.parse(text)
  } catch {}
  if (mark?.v === VERSION) return mark as Mark
  throw new UpsinkError('DESTINATION', `it holds a mark that this release cannot read: ${text.slice(0, 200)}`)
}

/**
 * Goes on from the mark that a lane's new connection found. A mark in the open window says what is done. Any other
 * that is not the expected one calls for a fill, or shows that the state is not the one that wrote there.
 */
export async function followMark(context: ForwardingContext, lane: LaneProgress, found: string | undefined) {
  const { ledger, plan, log } = context
  const { progress } = ledger
  if (found === lane.mark) return
  const mark = found === undefined ? undefined : parseMark(found)
  if (mark && isInOpenWindow(mark, context)) {
    lane.done = mark.done
    lane.batch = Math.max(lane.batch, mark.batch + 1)
    lane.most = undefined
  } else if (!mark) {
    // At another address the table was never ours, so neither are its rows.
    if (progress.address === plan.address) progress.fill = 'level'
    progress.fill ??= 'add'
    log.warn('The destination has no mark of what was written, so it will be filled again')
  } else if (!isLeftOver(mark, lane, context)) {
    if (plan.vetMark) plan.vetMark(mark)
    else await requireOwn(mark, context)
    progress.fill = 'level'
    log.warn(
      { sequence: mark.sequence },
      "The destination's mark is not where it was left, so it will be brought level",
    )
  }
  lane.mark = found
}

function isInOpenWindow(mark: Mark, { ledger }: ForwardingContext): boolean {
  const { window, conversation } = ledger.progress
  return (
    mark.conversation === conversation &&
    mark.window === window?.number &&
    mark.sequence === window.sequence &&
    mark.timeMs === window.timeMs
  )
}

/** A lane that comes into use may bear the mark of a conversation that this one has long replaced. */
function isLeftOver(mark: Mark, lane: LaneProgress, { ledger }: ForwardingContext): boolean {
  const { conversation, hasSent } = ledger.progress
  return mark.lane > 0 && lane.mark === undefined && hasSent && mark.conversation !== conversation
}

async function requireOwn(mark: Mark, { host, plan, ledger, durable }: ForwardingContext): Promise<void> {
  const { progress } = ledger
  const lost = (cause: string): UpsinkError =>
    new UpsinkError('STATE_LOST', `The destination ${plan.name} ${cause}. ${rebuildAdvice(host.sink)}`)
  if (mark.state !== host.stateId) {
    if (progress.isRebuild) return
    throw lost(`was written from the state ${mark.state}, and this is ${host.stateId}`)
  }
  if (mark.sequence <= progress.reached) return
  const isStored = mark.sequence > progress.cursor && mark.sequence <= durable() && !needsNoBacklog(progress)
  const [commit] = isStored ? await host.read(mark.sequence - 1, 0) : []
  if (commit?.timeMs !== mark.timeMs) throw lost(`has a commit ${mark.sequence} that the state does not`)
}
