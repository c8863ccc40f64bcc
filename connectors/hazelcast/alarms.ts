import type { Link, RawMap } from './link.ts'

/** Why a map may no longer be as it was written. */
export type Alarm = 'member-left' | 'disconnected' | 'emptied' | 'merged'

/** Listens for all that can take rows from a map behind its writer's back. Gives the way to stop. */
export async function listenForAlarms(link: Link, map: RawMap, raise: (alarm: Alarm) => void): Promise<() => void> {
  const { client } = link
  const subscription = link.events$.subscribe(
    (event) => (event === 'disconnected' || event === 'member-left') && raise(event),
  )
  const stops: (() => Promise<unknown>)[] = [async () => subscription.unsubscribe()]
  // A member that has gone has forgotten its listeners anyway.
  const stop = (): void => {
    for (const each of stops) each().catch(String)
  }
  try {
    const emptied = (): void => raise('emptied')
    const entries = await map.addEntryListener({
      mapCleared: emptied,
      mapEvicted: emptied,
      merged: () => raise('merged'),
    })
    stops.push(() => map.removeEntryListener(entries))
    const objects = await client.addDistributedObjectListener(({ eventType, serviceName, objectName }) => {
      if (eventType === 'destroyed' && serviceName === map.getServiceName() && objectName === map.getName()) emptied()
    })
    stops.push(() => client.removeDistributedObjectListener(objects))
    return stop
  } catch (error) {
    stop()
    throw error
  }
}
