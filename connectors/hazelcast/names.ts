// upsink keeps its notes on a map in maps of their own, so that the map holds its rows alone. No map's name can have a
// ":", and `upsink hazelcast-config` gives these the map's backups and none of its eviction.

/** The marks, witnesses and tripwires of a fed map, and the locks of a map with a store. */
export function notesMapName(map: string): string {
  return `upsink:notes:${map}`
}

/** The writes that a map's store has yet to get. */
export function pendingMapName(map: string): string {
  return `upsink:pending:${map}`
}
