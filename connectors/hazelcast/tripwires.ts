// A writer follows its requests with a delete of "tripwire/WRITER" in the notes map, which is not there. Whoever replaces
// it in mid-batch puts that entry there once the lease is over. If it then goes, a request has come late.

import { deleteRequest, type Request } from './batch.ts'
import { partitionOf, stringData } from './data.ts'
import type { Data } from './library.ts'
import type { RawMap } from './link.ts'

/** A request cannot outlast this many connections. */
const MOST_DOUBTED = 16

const keyOf = (writer: string): Data => stringData(`tripwire/${writer}`)

export function tripwireRequest(notes: RawMap, writer: string, partitionCount: number): Request {
  const key = keyOf(writer)
  return deleteRequest(notes.getName(), key, partitionOf(key, partitionCount))
}

export async function isAnyTripped(notes: RawMap, writers: readonly string[]): Promise<boolean> {
  return (await notes.getAll(writers.map(keyOf))).length < writers.length
}

/** Sets those of the latest writers, removes the rest, and gives the former. */
export async function setTripwires(notes: RawMap, writers: readonly string[]): Promise<string[]> {
  await Promise.all(writers.slice(0, -MOST_DOUBTED).map((writer) => notes.delete(keyOf(writer))))
  const latest = writers.slice(-MOST_DOUBTED)
  await notes.setAll(latest.map((writer) => [keyOf(writer), stringData('')]))
  return latest
}

/** Gives the way to stop. */
export async function watchTripwires(
  notes: RawMap,
  writers: readonly string[],
  onTrip: () => void,
): Promise<() => void> {
  const ids = await Promise.all(writers.map((writer) => notes.addEntryListener({ removed: onTrip }, keyOf(writer))))
  return () => {
    for (const id of ids) notes.removeEntryListener(id).catch(String)
  }
}
