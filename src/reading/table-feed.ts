import {
  catchError,
  defer,
  distinctUntilChanged,
  EMPTY,
  filter,
  map,
  merge,
  Observable,
  of,
  skip,
  startWith,
  switchMap,
} from 'rxjs'
import { readNetChanges } from '../changelog/net-changes.ts'
import type { FeedCommit, TableFeed } from '../map/feed.ts'
import type { LocalShard } from '../service/local-shard.ts'
import type { Shards } from '../service/shards.ts'
import { followChanges } from './change-stream.ts'
import { limitPages, mergePages } from './merge-pages.ts'
import type { WholeTable } from './whole-table.ts'

export interface TableCommit extends FeedCommit {
  /** Among its shard's. */
  readonly sequence: number
}

function commitsOfShard({ table }: LocalShard): Observable<TableCommit> {
  return new Observable((subscriber) => {
    subscriber.add(table.recordNetChanges())
    subscriber.add(table.shard.failure$.subscribe((error) => subscriber.error(error)))
    return table.shard.log.commits$
      .pipe(
        map(({ changes, sequence, timeMs }) => ({ changes: readNetChanges(changes), sequence, timeMs, isLocal: true })),
      )
      .subscribe(subscriber)
  })
}

/** One that was sealed before, and is not durable yet, may have only some of its net changes. A read waits for it. */
function wholeCommitsOf(local: LocalShard): Observable<TableCommit> {
  return new Observable<TableCommit>((subscriber) => {
    subscriber.add(local.table.recordNetChanges())
    const { sealedSequence } = local.table.shard
    return commitsOfShard(local)
      .pipe(filter(({ sequence }) => sequence > sealedSequence))
      .subscribe(subscriber)
  }).pipe(catchError(() => EMPTY))
}

/**
 * The commits of all instances from now on. The first has no changes, and says that none will be missed from there. It
 * completes when the service closes, and fails if the state does.
 */
export function commitsOf(table: WholeTable, shards: Shards): Observable<TableCommit> {
  const start = { changes: [], sequence: 0, timeMs: 0, isLocal: true }
  if (!shards.isShared) return defer(() => merge(commitsOfShard(table.localShards[0]), of(start)))
  return new Observable((subscriber) => {
    const leaving = new AbortController()
    const follow = async (): Promise<void> => {
      for await (const commit of followChanges(table.dispatcher, { isPatient: true, signal: leaving.signal })) {
        // Subscribers need it at once, to read the keys.
        if (commit.changes.length > 0) await table.knownShape()
        subscriber.next({ ...commit, isLocal: shards.runners.some(({ local }) => local.index === commit.shard) })
      }
    }
    follow().catch((error: unknown) => (table.dispatcher.isClosed ? subscriber.complete() : subscriber.error(error)))
    return () => leaving.abort()
  })
}

export function feedOf(table: WholeTable, shards: Shards): TableFeed {
  const trusted = (shard: number): LocalShard | undefined => {
    try {
      const local = shards.readable(shard)
      return local?.refusal ? undefined : local
    } catch {
      // A read that is then sent on gets the error.
      return undefined
    }
  }
  const served$ = merge(shards.moved$, shards.error$).pipe(
    startWith(undefined),
    map(() => table.dispatcher.allShards.flatMap((shard) => trusted(shard) ?? [])),
    distinctUntilChanged((before, now) => before.length === now.length && before.every((shard, i) => shard === now[i])),
  )
  return {
    shape: () => table.shape,
    knownShape: () => table.knownShape(),
    isShared: shards.isShared,
    local: {
      covers: (key) => trusted(table.shardOf(key)) !== undefined,
      commits$: served$.pipe(switchMap((served) => merge(...served.map(wholeCommitsOf)))),
      moved$: served$.pipe(
        skip(1),
        map(() => undefined),
      ),
      backlogEnd: () => (shards.isShared || shards.isReady ? undefined : shards.caughtUp().catch(() => undefined)),
      size: async () => (await Promise.all(table.localShards.map((shard) => shard.size()))).reduce((a, b) => a + b, 0),
      pages: (range) =>
        limitPages(mergePages(table.localShards.map(({ reader }) => reader.pages(range))), range?.limit),
    },
    get: (key) => table.get(key),
    size: () => table.size(),
    pages: (range, where) => table.pages({ ...range, where }),
    commits$: commitsOf(table, shards),
    lostShards$: shards.lost$,
  }
}
