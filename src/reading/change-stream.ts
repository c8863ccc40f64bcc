// A cursor has, for each shard and with `_` between: the start of its state's id, the last commit that was seen whole,
// and how many changes of the next were seen, with `.` between.

import { type NetChange, readNetChanges } from '../changelog/net-changes.ts'
import { hasCode, UpsinkError } from '../support/errors.ts'
import type { Streams } from './calls.ts'
import type { ChangePlace } from './change-log.ts'
import { type Dispatcher, PATIENCE_MS } from './dispatcher.ts'

/** Commits without changes are given this seldom. They keep a quiet subscriber's cursor from falling out of what is kept. */
const QUIET_MS = 60_000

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
  const { cursor, isPatient = false, signal } = options
  const places = cursor === undefined ? [] : parseCursor(cursor, dispatcher.shardCount)
  let hasStarted = false
  let awaySinceMs: number | undefined

  /** Follows the shards where they are now. */
  async function* follow(): AsyncGenerator<StreamedCommit> {
    const begun = new Set<number>()
    let isPassingOver = false
    for await (const commit of dispatcher.interleaved('changes', [...places], signal)) {
      const { shard, state, sequence } = commit
      if (begun.has(shard)) {
        // No cursor can be made until every shard has a place, so what comes before that is read again.
        if (hasStarted) yield advance(places, commit)
        else isPassingOver = true
        continue
      }
      places[shard] ??= { state, sequence, seenCount: 0 }
      if (begun.add(shard).size < dispatcher.shardCount) continue
      awaySinceMs = undefined
      if (!hasStarted) yield { ...commit, changes: [], cursorAfter: () => places.map(spell).join('_') }
      hasStarted = true
      if (isPassingOver) return
    }
  }

  for (let givenAtMs = Number.NEGATIVE_INFINITY; ; ) {
    try {
      for await (const commit of follow()) {
        if (commit.changes.length === 0 && commit.timeMs - givenAtMs < QUIET_MS) continue
        givenAtMs = commit.timeMs
        yield commit
      }
    } catch (error) {
      awaySinceMs ??= performance.now()
      if (!hasCode(error, 'UNAVAILABLE') || (!isPatient && performance.now() - awaySinceMs > PATIENCE_MS)) throw error
    }
  }
}

/** Moves its shard's place past a commit. */
function advance(places: Place[], commit: Streams['changes'][1]): StreamedCommit {
  const { shard, state, sequence, timeMs } = commit
  const before = places[shard]
  const changes = readNetChanges(commit.changes).slice(before.seenCount)
  places[shard] = { state, sequence, seenCount: 0 }
  const parts = places.map(spell)
  const cursorAfter = (count: number): string => {
    parts[shard] = spell(count < changes.length ? { ...before, seenCount: before.seenCount + count } : places[shard])
    return parts.join('_')
  }
  return { shard, sequence, timeMs, changes, cursorAfter }
}
