// In a cluster, each of these tells of this instance alone.

import { stringifyValue } from '../changelog/values.ts'
import { sendAsset } from '../dashboard/assets.ts'
import { latestOf, overviewOf } from '../dashboard/overview.ts'
import { latestUnmatched } from '../service/explain.ts'
import type { LocalShard } from '../service/local-shard.ts'
import { UpsinkError } from '../support/errors.ts'
import { sendBytes, sendStream } from './responses.ts'
import { type Request, type Route, sinkOf, wholeNumber } from './route.ts'

const DEFAULT_UNMATCHED = 20

/** Throws what keeps the sink from being read. */
function localShards(request: Request): readonly LocalShard[] {
  return sinkOf(request).table.localShards
}

function sendValue({ response }: Request, value: unknown): void {
  sendBytes(response, 200, Buffer.from(stringifyValue(value)))
}

async function sendMetrics({ service, response }: Request): Promise<void> {
  const { collectMetrics } = await import('../metrics/collect.ts')
  const { contentType, text } = await (await collectMetrics(service)).render()
  response.writeHead(200, { 'content-type': contentType }).end(text)
}

async function sendBackup(request: Request): Promise<void> {
  if (sinkOf(request).shards.isShared) {
    const cause = "A cluster's state lives in its changelog topics, from which an instance restores a lost disk."
    throw new UpsinkError(
      'CONFIG',
      `${cause} Replicate or mirror those topics, or save the rows with upsink query --json.`,
    )
  }
  const [{ encodeBackup }, { takeBackup }] = await Promise.all([
    import('../backup/backup-file.ts'),
    import('../backup/take.ts'),
  ])
  const [local] = localShards(request)
  const parts = takeBackup(local.trustedTable, (sequence) => local.keepJournal(sequence))
  await sendStream(request.response, encodeBackup(parts), { headers: { 'content-type': 'application/octet-stream' } })
}

export const OPERATING_ROUTES: readonly Route[] = [
  { method: 'GET', path: '/', isPublic: true, handle: ({ response }) => sendAsset(response, 'index.html') },
  {
    method: 'GET',
    path: '/dashboard/*',
    isPublic: true,
    handle: ({ response, parts }) => sendAsset(response, parts[0]),
  },
  { method: 'GET', path: '/metrics', handle: sendMetrics },
  {
    method: 'GET',
    path: '/sinks/*/overview',
    handle: async (request) => sendValue(request, await overviewOf(localShards(request))),
  },
  {
    method: 'GET',
    path: '/sinks/*/unmatched',
    takes: ['limit'],
    async handle(request) {
      const limit = wholeNumber(request.query, 'limit') ?? DEFAULT_UNMATCHED
      sendValue(request, await latestOf(localShards(request), limit, latestUnmatched))
    },
  },
  { method: 'GET', path: '/sinks/*/backup', handle: sendBackup },
]
