import type { Memory } from '../memory.ts'
import type { MapDisk } from './map-disk.ts'

/**
 * Puts the kept entries in memory. One that a crash caught on its way through to the store is left out, since the store
 * may have the newer value.
 */
export async function restoreEntries(disk: MapDisk, memory: Memory): Promise<void> {
  for await (const page of disk.doubts.pages()) {
    for (const { key } of page) {
      const record = disk.entries.get(key)
      if (record) disk.bury(key, 'dropped', record.head.version)
      disk.doubts.remove(key)
    }
  }
  for await (const page of disk.entries.pages()) {
    for (const { key, head, value } of page) {
      const { ttlMs, maxIdleMs, createdMs, updatedMs, updates, hits } = head.facts
      const facts = { creationTimeMs: createdMs, lastUpdateTimeMs: updatedMs, version: updates, hits }
      memory.place(key, value as Buffer, { cause: 'restored', ttlMs, maxIdleMs, facts })
    }
  }
  await disk.commit()
}
