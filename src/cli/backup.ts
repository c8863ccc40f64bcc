import { randomUUID } from 'node:crypto'
import { existsSync, statSync } from 'node:fs'
import { open, rename, rm, writeFile } from 'node:fs/promises'
import { dirname, resolve } from 'node:path'
import { type BackupEnd, looksLikeBackup, readBackup } from '../backup/backup-file.ts'
import { brokeOff } from '../client/answer-lines.ts'
import { formatBytes } from '../dashboard/wording.ts'
import { messageOf, UpsinkError } from '../support/errors.ts'
import { syncFolder } from '../support/files.ts'
import { printOutcome, stopSignal } from './output.ts'
import { withService } from './service-client.ts'
import { loadServiceConfig, requireSink } from './service-config.ts'
import { countOf } from './text-table.ts'

interface Options {
  readonly config: string
  readonly json?: boolean
}

export async function backup(sink: string, file: string, { config, json }: Options): Promise<void> {
  const path = resolve(file)
  if (existsSync(path) && !(statSync(path).isFile() && (await looksLikeBackup(path))))
    throw new UpsinkError('CONFIG', `${file} exists and is no backup, so it is left alone. Name another file.`)
  // An earlier backup stays until this one has been read back whole.
  const draftPath = `${path}.${randomUUID().slice(0, 8)}.draft`
  const draft = await open(draftPath, 'wx', 0o600).catch((error: unknown) => {
    throw new UpsinkError('CONFIG', `Cannot write the backup ${file}: ${messageOf(error)}`)
  })
  try {
    await withService(config, sink, async (client) => {
      const response = await client.call('GET', [sink, 'backup'])
      const signal = stopSignal()
      signal.addEventListener('abort', () => response.destroy(signal.reason))
      await writeFile(draft, response).catch((error) =>
        error.code === 'ECONNRESET' ? brokeOff(error) : Promise.reject(error),
      )
    })
    await draft.datasync()
    let end: BackupEnd | undefined
    for await (const part of readBackup(draftPath)) if (part.kind === 'end') end = part.end
    const { time, rows } = end as BackupEnd
    const { size: bytes } = await draft.stat()
    await rename(draftPath, path)
    await syncFolder(dirname(path))
    const sentence = `${file} holds ${sink} as of ${time}: ${countOf(rows, 'row')} in ${formatBytes(bytes)}.`
    await printOutcome(json, { sink, file: path, bytes, ...end }, sentence)
  } finally {
    await draft.close()
    await rm(draftPath, { force: true })
  }
}

export async function restore(sink: string, file: string, { config: configPath, json }: Options): Promise<void> {
  const path = resolve(file)
  const config = await loadServiceConfig(configPath)
  requireSink(config, sink)
  const end = await (await import('../service/replace-state.ts')).restoreSink(config, sink, path)
  const sentence = `${sink} is as it was at ${end.time}, with ${countOf(end.rows, 'row')}.`
  const next = 'The next upsink run reads on from there, and then brings the destinations level.'
  await printOutcome(json, { sink, file: path, ...end }, `${sentence} ${next}`)
}
