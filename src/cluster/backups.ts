import type { ParsedConfig } from '../config/schema.ts'
import { UpsinkError } from '../support/errors.ts'

const DEFAULT_BACKUPS = 1

/** What a sink's map options ask of the cluster. */
export interface BackupPolicy {
  /** Every commit is in Kafka before any standby has it, so the two kinds of backup are alike. */
  readonly standbyCount: number
  readonly readsStandbys: boolean
  /** What refuses reads, and what holds the source, while the group has this many members. */
  refusal(kind: 'READ' | 'WRITE', memberCount: number): UpsinkError | undefined
}

export function backupPolicy(config: ParsedConfig, sink: string): BackupPolicy {
  const { map } = config.sinks[sink]
  const name = map?.['quorum-ref']
  const rule = name === undefined ? undefined : config.quorum?.[name]
  return {
    standbyCount: map ? map['backup-count'] + map['async-backup-count'] : DEFAULT_BACKUPS,
    readsStandbys: map?.['read-backup-data'] ?? false,
    refusal(kind, memberCount) {
      if (!rule?.enabled || !rule['quorum-type'].includes(kind) || memberCount >= rule['quorum-size']) return undefined
      const cause = `The quorum ${name} of ${sink} needs ${rule['quorum-size']} members, and there are ${memberCount}.`
      return new UpsinkError('UNAVAILABLE', cause)
    },
  }
}
