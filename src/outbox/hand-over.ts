import { join } from 'node:path'
import { firstValueFrom, Subject } from 'rxjs'
import { writeNetChange } from '../changelog/net-changes.ts'
import { Backlog } from './backlog.ts'
import { newCounters } from './context.ts'
import { deletesOf } from './fill.ts'
import type { OutboxHost } from './host.ts'
import { concat } from './merge-by-key.ts'
import type { DestinationPlan } from './plan.ts'
import { openLedger } from './progress.ts'
import { Scratch } from './spool.ts'

/** Whether only the state that wrote to it knows which rows a destination has. */
export function needsHandOver({ destination }: DestinationPlan): boolean {
  return !destination.rows
}

/**
 * Tells the outbox of a new state, before its first commit, which rows the state that it replaces may have left at a
 * destination: those of its table, and those whose deletes are still waiting. The first fill deletes the ones that are gone.
 */
export async function handOver(host: OutboxHost, plan: DestinationPlan, newOutboxDir: string): Promise<void> {
  const table = host.table()
  const last = await firstValueFrom(host.durable$)
  const ledger = await openLedger(join(host.dir, plan.name), host, plan, last)
  const { hasSent, inherited, prefix } = ledger.progress
  if (!(hasSent || inherited) || prefix !== plan.terms.prefix) return
  const key = hasSent ? table?.key : inherited?.key
  if (!key) return

  const context = { host, plan, ledger, log: host.log, counters: newCounters(), changed$: new Subject<void>() }
  const backlog = new Backlog({ ...context, durable: () => last, isCatchingUp: () => false })
  const heir = await openLedger(join(newOutboxDir, plan.name), { sink: host.sink, isRebuilt: true }, plan, 0)
  const { signal } = new AbortController()
  const [from, to] = [ledger, heir].map(({ dir }) => new Scratch(dir, plan.memoryBytes, signal))
  try {
    const writer = await to.create()
    const waiting = hasSent
      ? deletesOf(backlog.stored(last, from))
      : concat(...(inherited ? [from.read(inherited)] : []))
    for await (const { changes } of waiting) {
      writer.out.buffer(changes)
      if (writer.isFull) await writer.endFrame()
    }
    await host.freeze(async (frozen) => {
      for await (const page of hasSent ? frozen.pages() : []) {
        for (const { key, row } of page) writeNetChange(writer.out, key, row, undefined)
        if (writer.isFull) await writer.endFrame()
      }
    })
    heir.progress.inherited = { ...(await writer.finish()), key }
    await heir.save()
    to.keep(heir.progress.inherited)
  } finally {
    await to.close()
  }
}
