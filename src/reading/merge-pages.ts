import type { HistoryExpiredError } from '../segments/errors.ts'
import { hasCode } from '../support/errors.ts'

interface Keyed {
  readonly key: Buffer
}

export type Pages<Item> = AsyncIterable<readonly Item[]>

/** Merges streams that are each in key order. It holds one page of each. */
export async function* mergePages<Item extends Keyed>(streams: readonly Pages<Item>[]): Pages<Item> {
  const iterators = streams.map((stream) => stream[Symbol.asyncIterator]())
  let heads = iterators.map((iterator) => ({ iterator, page: [] as readonly Item[], isDone: false }))
  try {
    for (;;) {
      await allRead(
        heads.map(async (head) => {
          while (head.page.length === 0 && !head.isDone) {
            const { done = false, value } = await head.iterator.next()
            head.isDone = done
            head.page = done ? [] : value
          }
        }),
      )
      heads = heads.filter(({ isDone }) => !isDone)
      if (heads.length === 0) return
      yield heads.length === 1 ? takeAll(heads[0]) : takeSettled(heads)
    }
  } finally {
    await Promise.allSettled(iterators.map((iterator) => iterator.return?.()))
  }
}

/** Shards' histories may start at different times, and only the latest of those can be served by them all. */
async function allRead(reads: readonly Promise<void>[]): Promise<void> {
  try {
    await Promise.all(reads)
  } catch (error) {
    if (!hasCode(error, 'EXPIRED')) throw error
    const refusals = (await Promise.allSettled(reads)).flatMap((read): HistoryExpiredError[] =>
      read.status === 'rejected' && hasCode(read.reason, 'EXPIRED') ? [read.reason as HistoryExpiredError] : [],
    )
    throw refusals.reduce((latest, one) => (one.earliestMs > latest.earliestMs ? one : latest))
  }
}

function takeAll<Item>(head: { page: readonly Item[] }): readonly Item[] {
  const { page } = head
  head.page = []
  return page
}

/** Nothing that is still to come can sort before the least of the pages' last keys. */
function takeSettled<Item extends Keyed>(heads: readonly { page: readonly Item[] }[]): Item[] {
  const [bound] = heads.map(({ page }) => page[page.length - 1].key).sort(Buffer.compare)
  const settled = heads.flatMap((head) => {
    const { page } = head
    const past = page.findIndex(({ key }) => key.compare(bound) > 0)
    head.page = past < 0 ? [] : page.slice(past)
    return past < 0 ? page : page.slice(0, past)
  })
  return settled.sort((a, b) => a.key.compare(b.key))
}

export async function* limitPages<Item>(pages: Pages<Item>, limit = Number.POSITIVE_INFINITY): Pages<Item> {
  let wanted = limit
  if (wanted === 0) return
  for await (const page of pages) {
    yield page.length > wanted ? page.slice(0, wanted) : page
    wanted -= page.length
    if (wanted <= 0) return
  }
}

/** Pages that come out empty are given too, so that a reader who has gone can end a long search. */
export async function* filterPages<Item>(pages: Pages<Item>, keeps: (item: Item) => boolean): Pages<Item> {
  for await (const page of pages) yield page.filter(keeps)
}
