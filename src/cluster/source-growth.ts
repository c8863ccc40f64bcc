import type { Table } from '../pipeline/table.ts'
import { Space, wholeSpace } from '../state/spaces.ts'
import { rebuildAdvice, UpsinkError } from '../support/errors.ts'
import type { ShardContext } from './context.ts'

interface Layout {
  readonly partitions: number
  /** Whether keys have passed to other shards before. */
  readonly hasScattered: boolean
}

/**
 * A producer spreads its keys anew when their topic gets more partitions, so a key's messages may pass to a shard that
 * lacks its last row. This gives a check of a topic's partition count, which refuses a new one where that could make
 * the table wrong unseen.
 */
export function growthCheck(context: ShardContext, table: Table): (topic: string, partitions: number) => Promise<void> {
  const { shared, spread, sink } = context
  const layouts = table.shard.documents.open<[string, Layout][]>('layouts', [])
  // A placeholder that nothing can fill is a bad message, so only a key that comes back to an outdated row does harm.
  const noticesMissingRows = sink.config.sinks[sink.name].source.format.startsWith('debezium-')
  return async (topic, partitions) => {
    const known = new Map(layouts.value).get(topic)
    if (known && partitions <= known.partitions) return
    const common = greatestDivisor(known?.partitions ?? partitions, partitions)
    const scatters = known !== undefined && !shared.hasOneReader && common % spread.shardCount !== 0
    const needsRoutedRows = known?.hasScattered || !noticesMissingRows
    if (
      scatters &&
      ((await holdsAny(table, Space.sourceRow)) || (needsRoutedRows && (await holdsAny(table, Space.routedRow))))
    ) {
      const cause = `The topic ${topic} had ${known.partitions} partitions and now has ${partitions}, so its keys pass to shards that lack their last rows`
      const shards = known.hasScattered ? 1 : common
      throw new UpsinkError('SOURCE', `${cause}. Set cluster.shards to ${shards}. ${rebuildAdvice(sink.name)}`)
    }
    const hasScattered = scatters || (known?.hasScattered ?? false)
    layouts.value = [...new Map(layouts.value).set(topic, { partitions, hasScattered })]
    layouts.changed()
  }
}

async function holdsAny({ shard }: Table, space: Space): Promise<boolean> {
  let count = 0
  for await (const _ of shard.visit(
    wholeSpace(space),
    shard.slot(),
    () => count++,
    () => 1 - count,
  ));
  return count > 0
}

function greatestDivisor(one: number, other: number): number {
  return other === 0 ? one : greatestDivisor(other, one % other)
}
