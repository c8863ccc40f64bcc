// The protocol's Map.AddPartitionLostListener, which the Node client lacks. Its request has a boolean, "local only", in
// its first frame, and then the map's name. Its event has the partition as an i32, little-endian, at the same place.

import { randomUUID } from 'node:crypto'
import { stringData, textOf } from './data.ts'
import { type Message, requestOf } from './library.ts'
import type { Link, RawMap } from './link.ts'

const ADD_LISTENER = 0x01_1b_00
const FIELDS_AT = 16

/** The first client of a map leaves a random id, which is another one once the cluster has started afresh. */
async function originOf(notes: RawMap): Promise<string> {
  const id = randomUUID()
  const held = await notes.putIfAbsent(stringData('origin'), stringData(id))
  return held ? textOf(held) : id
}

/** Tells of each partition that a map loses, or with undefined of the loss of all, for as long as the link is open. */
export async function watchLosses(
  link: Link,
  map: string,
  notes: RawMap,
  onLoss: (partition: number | undefined) => void,
): Promise<void> {
  const codec = {
    encodeAddRequest: (isLocalOnly: boolean) =>
      requestOf(ADD_LISTENER, Buffer.of(Number(isLocalOnly)), Buffer.from(map)),
    decodeAddResponse: () => undefined,
    encodeRemoveRequest: () => null,
  }
  const onEvent = (event: Message): void => onLoss(event.nextFrame().content.readInt32LE(FIELDS_AT))
  await link.client.getListenerService().registerListener(codec, onEvent)
  let origin: string | undefined
  const compareOrigin = async (): Promise<void> => {
    await link.ready()
    const now = await originOf(notes)
    if (origin !== undefined && now !== origin) onLoss(undefined)
    origin = now
  }
  // A comparison that fails, as it does without a quorum, is made again when the cluster next changes.
  link.events$.subscribe(
    (event) => (event === 'connected' || event === 'member-joined') && compareOrigin().catch(String),
  )
  if (link.isOnline) await compareOrigin().catch(String)
}
