import type { EntryEvent, MapEvent, MapListener } from 'hazelcast-client'
import type { Observer } from 'rxjs'
import type { Data } from '../../../connectors/hazelcast/library.ts'
import type { Link, RawMap } from '../../../connectors/hazelcast/link.ts'
import { UpsinkError } from '../../support/errors.ts'
import type { RawEvent } from '../changes.ts'
import type { FollowOptions } from '../event-view.ts'
import { ENTRY_EVENT_TYPES, type EntryEventType, type Registration } from '../map.ts'
import { dataOfKey, keyOfData, rowOfData } from './entries.ts'

/** Members keep no events for a client that is away, so the observer is told by an error that some may be missing. */
export async function followMap(
  link: Link,
  map: RawMap,
  { key, includeValue }: Omit<FollowOptions, 'local'>,
  observer: Observer<RawEvent>,
): Promise<Registration> {
  let isRemoved = false
  // What a listener throws would end the process, from within the client.
  const tell = (event: () => RawEvent): void => {
    try {
      if (!isRemoved) observer.next(event())
    } catch (error) {
      observer.error(error)
    }
  }
  const onEntry = (type: EntryEventType) => (event: EntryEvent<Data, Data>) =>
    tell(() => {
      const hasGone = type === 'removed' || type === 'evicted' || type === 'expired'
      const previous = rowOfData(hasGone ? (event.oldValue ?? event.value) : event.oldValue)
      return {
        type,
        key: keyOfData(event.key),
        row: hasGone ? undefined : rowOfData(event.value),
        previous,
        isLocal: false,
      }
    })
  const onAll = (type: 'cleared' | 'evictedAll') => (event: MapEvent) =>
    tell(() => ({ type, count: event.numberOfAffectedEntries }))
  const listener: MapListener<Data, Data> = {
    ...Object.fromEntries(ENTRY_EVENT_TYPES.map((type) => [type, onEntry(type)])),
    mapCleared: onAll('cleared'),
    mapEvicted: onAll('evictedAll'),
  }
  const id = await map.addEntryListener(listener, key && dataOfKey(key), includeValue)
  const subscription = link.events$.subscribe({
    next: (event) => {
      if (event === 'connected' || event === 'member-joined') return
      const cause = event === 'member-left' ? 'A member of Hazelcast has left' : 'The connection to Hazelcast was lost'
      observer.error(new UpsinkError('UNAVAILABLE', `${cause}, so events of the map ${map.getName()} may be missing.`))
    },
    complete: () => observer.complete(),
  })
  return {
    async remove() {
      isRemoved = true
      subscription.unsubscribe()
      await map.removeEntryListener(id)
    },
  }
}
