import type { TestMessage } from '../messages.ts'
import { seeded } from '../seeded.ts'

/**
 * The messages in another order that keeps each partition's own. Even seeds take whole partitions one after another, as
 * a consumer that is far behind may. Odd ones take bursts, since most faults need one partition to fall well behind.
 */
export function interleave<Item extends TestMessage>(messages: readonly Item[], seed: number): Item[] {
  const below = seeded(seed)
  const byPartition = new Map<string, Item[]>()
  for (const message of messages.toReversed()) {
    const name = `${message.partition} ${message.topic}`
    const known = byPartition.get(name)
    if (known) known.push(message)
    else byPartition.set(name, [message])
  }
  const stacks = [...byPartition.values()]
  const longestBurst = 2 ** below(Math.ceil(Math.log2(messages.length + 1)))
  const order: Item[] = []
  while (stacks.length > 0) {
    const place = below(stacks.length)
    const stack = stacks[place]
    const burst = seed % 2 === 0 ? stack.length : Math.min(stack.length, 1 + below(longestBurst))
    for (let taken = 0; taken < burst; taken++) order.push(stack.pop() as Item)
    if (stack.length === 0) stacks.splice(place, 1)
  }
  return order
}

/** The same messages in two orders. */
export interface Orders<Item = TestMessage> {
  readonly given: readonly Item[]
  readonly other: readonly Item[]
}

/** Leaves out messages until no one more can go, and then moves `other` as near to `given` as it can. */
export async function shrink<Item>(
  start: Orders<Item>,
  stillFails: (orders: Orders<Item>) => Promise<boolean>,
): Promise<Orders<Item>> {
  let orders = start
  for (let size = Math.ceil(orders.given.length / 2); size > 0; ) {
    const before = orders
    for (let at = 0; at < orders.given.length; ) {
      const dropped = new Set(orders.given.slice(at, at + size))
      const isKept = (message: Item): boolean => !dropped.has(message)
      const fewer = { given: orders.given.filter(isKept), other: orders.other.filter(isKept) }
      if (fewer.given.length > 1 && (await stillFails(fewer))) orders = fewer
      else at += size
    }
    size = size > 1 ? Math.ceil(size / 2) : orders === before ? 0 : 1
  }
  const { given } = orders
  for (let at = 0; at + 1 < given.length; at++) {
    const [first, second] = orders.other.slice(at, at + 2)
    if (given.indexOf(first) < given.indexOf(second)) continue
    const nearer = { given, other: orders.other.toSpliced(at, 2, second, first) }
    if (!(await stillFails(nearer))) continue
    orders = nearer
    at = Math.max(-1, at - 2)
  }
  return orders
}
