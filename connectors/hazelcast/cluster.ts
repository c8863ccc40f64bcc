import { filter, map, type Observable, Subject } from 'rxjs'
import type { HazelcastConnection } from './config.ts'
import { Link } from './link.ts'

/** The lanes that feed one map each find the same loss, within about this long. */
const SAME_LOSS_MS = 30_000

export interface SharedLink {
  readonly link: Link
  release(): Promise<void>
}

interface Loss {
  readonly map: string
  readonly partition: number | undefined
}

const clusters = new WeakMap<HazelcastConnection, Cluster>()

/** What the maps and destinations of one config share of a cluster: a client, and the news of losses. */
export class Cluster {
  readonly #settings: HazelcastConnection
  readonly #losses$ = new Subject<Loss>()
  readonly #told = new Map<string, { readonly finders: Set<string>; readonly timeMs: number }>()
  #link: Promise<Link> | undefined
  #users = 0

  private constructor(settings: HazelcastConnection) {
    this.#settings = settings
  }

  static of(settings: HazelcastConnection): Cluster {
    const cluster = clusters.get(settings) ?? new Cluster(settings)
    clusters.set(settings, cluster)
    return cluster
  }

  /** The client closes when its last user releases it. */
  async share(): Promise<SharedLink> {
    this.#link ??= Link.open(this.#settings)
    const opening = this.#link
    this.#users++
    let isReleased = false
    const release = async (): Promise<void> => {
      if (isReleased) return
      isReleased = true
      if (--this.#users > 0) return
      this.#link = undefined
      await opening.then((link) => link.close(), String)
    }
    try {
      return { link: await opening, release }
    } catch (error) {
      await release()
      throw error
    }
  }

  /** The partitions that a map has lost; undefined for all, or where it is not known which. */
  lostPartitions$(name: string): Observable<number | undefined> {
    return this.#losses$.pipe(
      filter((loss) => loss.map === name),
      map(({ partition }) => partition),
    )
  }

  /** A finder that reports a partition again has found a new loss. */
  reportLoss(loss: Loss, finder: string): void {
    const id = `${loss.map} ${loss.partition}`
    const told = this.#told.get(id)
    const timeMs = performance.now()
    if (told && timeMs - told.timeMs < SAME_LOSS_MS && !told.finders.has(finder)) told.finders.add(finder)
    else {
      this.#told.set(id, { finders: new Set([finder]), timeMs })
      this.#losses$.next(loss)
    }
  }
}
