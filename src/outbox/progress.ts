import { isDeepStrictEqual } from 'node:util'
import { NO_TTL } from '../changelog/net-changes.ts'
import { rebuildAdvice, UpsinkError } from '../support/errors.ts'
import type { OutboxHost } from './host.ts'
import { Ledger, newConversation, type Progress } from './ledger.ts'
import type { DestinationPlan, Terms } from './plan.ts'
import { planRoutes } from './routing.ts'

/** Opens a destination's ledger, and enters what the plan has changed. */
export async function openLedger(
  dir: string,
  host: Pick<OutboxHost, 'sink' | 'isRebuilt' | 'share'>,
  plan: DestinationPlan,
  durable: number,
): Promise<Ledger> {
  const ledger = await Ledger.open(dir, freshProgress(host, plan, durable), host.share?.ledger(plan.name, dir))
  const { progress } = ledger
  if (progress.cursor > durable) {
    const cause = `The destination ${plan.name} was given commit ${progress.cursor}, and the state ends at ${durable}.`
    throw new UpsinkError('STATE_LOST', `${cause} ${rebuildAdvice(host.sink)}`)
  }
  const periods = progress.periods.filter(
    ({ after }, index, all) => after < durable && (all[index + 1]?.after ?? durable) > progress.cursor,
  )
  if (!isSameTerms(periods.at(-1)?.terms, plan.terms)) periods.push({ after: durable, terms: plan.terms })
  progress.periods = periods
  progress.routes = planRoutes(plan, progress.routes)
  await ledger.save()
  return ledger
}

function freshProgress(
  host: Pick<OutboxHost, 'isRebuilt' | 'share'>,
  plan: DestinationPlan,
  durable: number,
): Progress {
  // Without marks, nothing else tells whether the state that was replaced wrote here. Nor do they tell a shard that
  // the old state did not have.
  const marksTell = plan.qos === 'exactly-once' && !host.share
  const mayHoldStaleRows = host.isRebuilt && durable === 0 && !marksTell
  const fill = mayHoldStaleRows ? 'level' : host.isRebuilt || durable > 0 ? 'add' : undefined
  return {
    target: plan.target,
    address: plan.address,
    prefix: plan.terms.prefix,
    conversation: newConversation(),
    hasSent: false,
    isPaused: false,
    fill: plan.isNeverFilled ? undefined : fill,
    isRebuild: host.isRebuilt,
    delivered: 0,
    reached: durable,
    cursor: durable,
    periods: [],
    routes: planRoutes(plan, undefined),
    windows: 0,
    spools: [],
    lanes: [],
  }
}

/** Terms that were read from a file lack their undefined members. */
export function isSameTerms(one: Terms | undefined, other: Terms): boolean {
  return (
    one !== undefined && isDeepStrictEqual({ errorHandling: undefined, ...one }, { errorHandling: undefined, ...other })
  )
}

/** The terms of the commit after `sequence`, and the last commit that has them. */
export function periodAfter({ periods }: Progress, sequence: number): { terms: Terms; last: number } {
  const index = Math.max(
    0,
    periods.findLastIndex(({ after }) => after <= sequence),
  )
  return { terms: periods[index].terms, last: periods[index + 1]?.after ?? Number.POSITIVE_INFINITY }
}

/** Gives the time at which a change of a commit expires, from the time-to-live that its message asked for. */
export function expiryRule(terms: Terms, commitMs: number): (ttlMs: number) => number {
  const { defaultTtlMs, overridesTtl, onExpiry } = terms
  return (ownMs) => {
    const ttlMs = ownMs < 0 || (overridesTtl && defaultTtlMs !== NO_TTL) ? defaultTtlMs : ownMs
    return ttlMs === NO_TTL || onExpiry === 'always-forward' ? NO_TTL : commitMs + ttlMs
  }
}

/** Whether the stored changes can be dropped: a fill will replace them, and no earlier row is there to delete. */
export function needsNoBacklog({ fill, hasSent }: Readonly<Progress>): boolean {
  return fill !== undefined && !hasSent
}

/** Once all that was stored under an earlier prefix is delivered, starts anew under the next. Says if it did. */
export function followPrefix(progress: Progress): boolean {
  const next = needsNoBacklog(progress) ? progress.periods.at(-1) : (progress.window ?? progress.spools[0])
  const { prefix } = (next ?? periodAfter(progress, progress.cursor)).terms
  if (prefix === progress.prefix || (progress.fill && progress.hasSent)) return false
  progress.prefix = prefix
  progress.conversation = newConversation()
  progress.hasSent = false
  progress.fill = 'add'
  progress.inherited = undefined
  progress.window = undefined
  progress.lanes = []
  return true
}
