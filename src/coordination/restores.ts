import type { Logger } from 'pino'
import { UpsinkError } from '../support/errors.ts'
import type { Hold } from './claim.ts'
import type { Coordination } from './coordination.ts'
import { unlessAborted } from './group.ts'
import { RESTORES_SEMAPHORE } from './names.ts'

const DEFAULT_PERMITS = 2

/**
 * Keeps many restores at once from swamping the brokers. The limit is a courtesy: scale-out needs only Kafka, so a
 * restore goes ahead when etcd cannot be asked, and goes on if its permit is lost.
 */
export async function withRestorePermit<T>(
  coordination: Coordination,
  restore: () => Promise<T>,
  { signal, log }: { readonly signal?: AbortSignal; readonly log: Logger },
): Promise<T> {
  let permit: Hold | undefined
  try {
    const semaphore = coordination.getSemaphore(RESTORES_SEMAPHORE)
    await unlessAborted(semaphore.init(DEFAULT_PERMITS), signal)
    permit = await semaphore.acquire(1, { signal })
  } catch (error) {
    signal?.throwIfAborted()
    if (!(error instanceof UpsinkError)) throw error
    log.warn({ cause: error.message }, 'Restoring without a permit')
  }
  try {
    return await restore()
  } finally {
    // The shard is ready now, whether or not etcd answers.
    void permit?.release()
  }
}
