import type { Logger } from 'pino'
import type { Link } from '../../../../connectors/hazelcast/link.ts'
import type { MapStoreConfig } from '../../config/map-store.ts'
import type { DirectEntries } from '../direct-entries.ts'
import type { Gaps } from './gaps.ts'
import type { Mailbox } from './mailbox.ts'
import type { PendingWrites } from './pending.ts'

/** What every process has of a shared map with a store. */
export interface StoreParts {
  readonly name: string
  readonly config: MapStoreConfig
  readonly link: Link
  readonly entries: DirectEntries
  readonly pending: PendingWrites
  readonly gaps: Gaps
  readonly mailbox: Mailbox
  readonly log: Logger
}

export function isWriteThrough({ config }: StoreParts): boolean {
  return config['write-delay-seconds'] === 0
}
