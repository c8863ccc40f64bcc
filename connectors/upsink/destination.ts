import { randomUUID } from 'node:crypto'
import type { MergePolicy } from '../../src/map/config/merge-policy.ts'
import { bareKeyJson } from '../../src/map/keys.ts'
import { isEnvelope, unwrap, wrap } from '../../src/map/standalone/envelope.ts'
import { commitVersions } from '../../src/map/standalone/wan/version.ts'
import type { Connection, Destination, HeldRow, Writer } from '../../src/outbox/destination.ts'
import { type Opening, receiptSchema, sessionSchema, wanPath, writeBatch } from './protocol.ts'
import { SiteLink, type SiteSettings } from './site-link.ts'

export interface UpsinkSettings extends SiteSettings {
  /** The receiving map. */
  readonly map: string
  /** As `senderOf` gives it. */
  readonly sender: string
  readonly policy: MergePolicy
}

/**
 * A map of another upsink. A row is either an envelope with its version, or a plain row, which takes its version from
 * the batch's commit.
 */
export function createUpsinkDestination(settings: UpsinkSettings): Destination {
  const id = randomUUID()
  let attempts = 0
  return {
    guarantee: 'exactly-once',
    ignoresPreviousRows: true,
    async connect(writer, signal) {
      const link = await SiteLink.open(settings, signal)
      return openSession(link, settings, writer, { writer: id, attempt: ++attempts }).catch((error: unknown) => {
        link.close()
        throw error
      })
    },
    async *rows(_table, prefix, signal) {
      const link = await SiteLink.open(settings, signal)
      try {
        const path = `${wanPath(prefix + settings.map, 'values')}?sender=${settings.sender}`
        for await (const lines of link.lines(path)) yield lines.map((row): HeldRow => ({ key: row, row }))
      } finally {
        link.close()
      }
    },
    plainRow: (row) => (isEnvelope(row) ? unwrap(row).value : row),
  }
}

async function openSession(
  link: SiteLink,
  settings: UpsinkSettings,
  writer: Writer,
  turn: Pick<Opening, 'writer' | 'attempt'>,
): Promise<Connection> {
  const { sender, policy } = settings
  const map = writer.prefix + settings.map
  const lane = { sender, shard: writer.shard, lane: writer.lane }
  const opened = writer.isExactlyOnce
    ? await link.post(wanPath(map, 'sessions'), JSON.stringify({ ...lane, ...turn }), sessionSchema)
    : undefined
  const versionOf = commitVersions(sender)
  return {
    mark: opened?.mark,
    broken: opened && link.watch(`${wanPath(map, 'presence')}?session=${encodeURIComponent(opened.session)}`),
    async write({ changes, table, commit, mark }) {
      const entries = changes.map(({ key, row }) => ({
        keyJson: bareKeyJson(table, key),
        envelope: row && isEnvelope(row) ? row : wrap(versionOf(commit), row),
      }))
      const head = { policy, lane: opened && { ...lane, session: opened.session, mark } }
      await link.post(wanPath(map, 'batches'), writeBatch(head, entries), receiptSchema)
    },
    close: async () => link.close(),
  }
}
