import { existsSync } from 'node:fs'
import { join } from 'node:path'
import type { Logger } from 'pino'
import { handOver, needsHandOver } from '../outbox/hand-over.ts'
import type { DestinationPlan } from '../outbox/plan.ts'
import { type SinkSettings, Table } from '../pipeline/table.ts'
import type { ShardOptions } from '../state/shard.ts'
import { UpsinkError } from '../support/errors.ts'
import { LocalShard, type ShardDriver } from './local-shard.ts'

const STILL: ShardDriver = {
  whileStill: (work) => work(),
  holdIntake: () => () => undefined,
  caughtUp: async () => undefined,
}

export interface Succession {
  /** The shard that is about to be replaced. */
  readonly old: ShardOptions
  /** That of the new one, which has no commit in its outbox yet. */
  readonly newDir: string
  readonly settings: SinkSettings
  readonly plans: readonly DestinationPlan[]
  readonly log: Logger
}

/** Lets a new state delete the old one's rows at destinations that cannot be listed, if the old one can still be read. */
export async function handOverRows({ old, newDir, settings, plans, log }: Succession): Promise<void> {
  const unlisted = plans.filter(needsHandOver)
  if (unlisted.length === 0 || !existsSync(join(old.dir, 'outbox'))) return
  let shard: LocalShard | undefined
  try {
    const asStored = { ...settings, key: undefined, match: undefined, isOnlyRead: true }
    shard = new LocalShard(0, await Table.open(old, asStored, log), STILL)
    for (const plan of unlisted) await handOver(shard.host('outbox'), plan, join(newDir, 'outbox'))
  } catch (error) {
    if (!(error instanceof UpsinkError)) throw error
    const destinations = unlisted.map(({ name }) => name)
    log.warn(
      { code: error.code, destinations },
      'The old state cannot be read, so these get no deletes for the rows that only it had',
    )
  } finally {
    await shard?.close().catch(() => undefined)
  }
}
