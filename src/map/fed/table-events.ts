import { firstValueFrom, type Observer, ReplaySubject, type Subscription } from 'rxjs'
import type { ChangeHub, RawEvent } from '../changes.ts'
import type { FeedCommit, TableFeed } from '../feed.ts'
import type { Registration } from '../map.ts'
import { registrationOf } from '../map-base.ts'

/** Makes entry events of a table's commits, and follows those only while someone listens. */
export class TableEvents {
  readonly #feed: TableFeed
  readonly #hub: ChangeHub
  #following: Subscription | undefined
  #started$ = new ReplaySubject<void>(1)

  constructor(feed: TableFeed, hub: ChangeHub) {
    this.#feed = feed
    this.#hub = hub
  }

  async follow(key: Buffer | undefined, observer: Observer<RawEvent>): Promise<Registration> {
    const subscription = this.#hub.of(key).subscribe(observer)
    if (subscription.closed) return registrationOf(subscription)
    if (!this.#following || this.#following.closed) this.#start()
    subscription.add(() => {
      if (!this.#hub.isFollowed) this.#following?.unsubscribe()
    })
    await firstValueFrom(this.#started$, { defaultValue: undefined })
    return registrationOf(subscription)
  }

  #start(): void {
    const started$ = new ReplaySubject<void>(1)
    this.#started$ = started$
    this.#following = this.#feed.commits$.subscribe({
      next: (commit) => {
        started$.next()
        this.#publish(commit)
      },
      error: (error) => {
        started$.error(error)
        this.#hub.end(error)
      },
      complete: () => this.#hub.end(),
    })
    this.#following.add(() => started$.complete())
  }

  #publish({ changes, isLocal }: FeedCommit): void {
    for (const { key, row, previous } of changes) {
      this.#hub.publish({ type: !row ? 'removed' : previous ? 'updated' : 'added', key, row, previous, isLocal })
    }
  }
}
