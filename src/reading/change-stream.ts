// A cursor has, for each shard and with `_` between: the start of its state's id, the last commit that was seen whole,
// and how many changes of the next were seen, with `.` between.

import { type NetChange, readNetChanges } from '../changelog/net-changes.ts'
import { hasCode, UpsinkError } from '../support/errors.ts'
import type { ChangePlace, ShardCommit } from './change-log.ts'
import type { Dispatcher } from './dispatcher.ts'
import { interleave } from './interleave.ts'

interface Place extends ChangePlace {
  readonly seenCount: number
}

export interface StreamedCommit {
  readonly shard: number
  readonly sequence: number
  readonly timeMs: number
  readonly changes: readonly NetChange[]
  /** What resumes the stream after this many of the changes. It holds until the next commit is asked for. */
  cursorAfter(count: number): string
}

function parseCursor(text: string, shardCount: number): Place[] {
  const parts = text.split('_').map((part) => /^([\w-]{1,8})\.(\d{1,15})\.(\d{1,9})$/.exec(part))
  const places = parts.flatMap((part) => (part ? [{ state: part[1], sequence: +part[2], seenCount: +part[3] }] : []))
  if (places.length < parts.length) throw new UpsinkError('CONFIG', 'That is not the id of an event of this route.')
  if (places.length !== shardCount) throw new UpsinkError('EXPIRED', 'That event is from before a rebuild.')
  return places
}

function spell({ state, sequence, seenCount }: Place): string {
  return `${state}.${sequence}.${seenCount}`
}

interface FollowOptions {
  readonly cursor?: string | undefined
  /** Whether to wait for a shard however long it is away. Otherwise the stream fails, and can be resumed. */
  readonly isPatient?: boolean
  readonly signal: AbortSignal
}

/**
 * The commits of all shards, each shard's in order, also across its moves. The first has no changes, and comes once
 * every shard is being followed.
 */
export async function* followChanges(dispatcher: Dispatcher, options: FollowOptions): AsyncGenerator<StreamedCommit> {
  const { cursor, isPatient = false } = options
  const given = cursor === undefined ? [] : parseCursor(cursor, dispatcher.shardCount)
  const places: Place[] = []
  let start = (): void => undefined
  const started = new Promise<void>((resolve) => (start = resolve))
  let startedCount = 0

  async function* follow(shard: number, signal: AbortSignal): AsyncGenerator<{ shard: number; commit: ShardCommit }> {
    for (let place: ChangePlace | undefined = given[shard], isNew = true; ; ) {
      let isFirst = true
      try {
        for await (const commit of dispatcher.stream('changes', [shard], place, signal)) {
          place = { state: commit.state, sequence: commit.sequence }
          if (isNew || !isFirst) yield { shard, commit }
          if (isNew) await started
          isFirst = isNew = false
        }
      } catch (error) {
        if (!hasCode(error, 'UNAVAILABLE') || (isFirst && !isPatient)) throw error
      }
    }
  }

  const open = (signal: AbortSignal): ReturnType<typeof follow>[] => {
    signal.addEventListener('abort', start)
    return dispatcher.allShards.map((shard) => follow(shard, signal))
  }
  for await (const { shard, commit } of interleave(open, options.signal)) {
    const { state, sequence, timeMs } = commit
    const before = places[shard]
    const seenCount = before?.seenCount ?? 0
    const changes = readNetChanges(commit.changes).slice(seenCount)
    places[shard] = { state, sequence, seenCount: before ? 0 : (given[shard]?.seenCount ?? 0) }
    if (!before && ++startedCount === dispatcher.shardCount) start()
    if (startedCount < dispatcher.shardCount || (before && changes.length === 0)) continue
    const parts = places.map(spell)
    const cursorAfter = (count: number): string => {
      parts[shard] = spell(count < changes.length ? { ...before, seenCount: seenCount + count } : places[shard])
      return parts.join('_')
    }
    yield { shard, sequence, timeMs, changes, cursorAfter }
  }
}
