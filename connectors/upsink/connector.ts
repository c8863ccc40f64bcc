import { readFile } from 'node:fs/promises'
import { resolve } from 'node:path'
import { type MergePolicy, mergePolicyOf } from '../../src/map/config/merge-policy.ts'
import type { WanReference } from '../../src/map/config/wan.ts'
import { wrap } from '../../src/map/standalone/envelope.ts'
import { loadSieve, type Sieve } from '../../src/map/standalone/wan/filters.ts'
import { commitVersions } from '../../src/map/standalone/wan/version.ts'
import type { Connector } from '../../src/outbox/plan.ts'
import type { ChangeView } from '../../src/outbox/view.ts'
import { messageOf, UpsinkError } from '../../src/support/errors.ts'
import type { WanTarget } from './config.ts'
import { createUpsinkDestination } from './destination.ts'

const BATCH = { count: 5000, bytes: 2 ** 21 }

export interface WanSource {
  readonly map: string
  readonly sender: string
  readonly baseDir: string
  /** Gives each change its version, and leaves out what the sieve holds back. */
  view(sieve: Sieve): ChangeView
}

export async function wanConnector(reference: WanReference, target: WanTarget, source: WanSource): Promise<Connector> {
  const { url, token, timeout: timeoutMs } = target
  const map = reference.map ?? source.map
  const policy = mergePolicyOf(reference['merge-policy']) as MergePolicy
  const ca = await readAuthorities(target['ca-file'], source.baseDir)
  // An open window counts its changes as the view gave them, so with another view the destination starts anew.
  const filters = reference.filters.map((filter) => (typeof filter === 'string' ? filter : 'function'))
  return {
    destination: createUpsinkDestination({ url, token, ca, timeoutMs, map, policy, sender: source.sender }),
    view: source.view(await loadSieve(reference.filters, source.map, source.baseDir)),
    target: `upsink ${JSON.stringify([map, filters, reference['republishing-enabled']])}`,
    address: url,
    batch: BATCH,
  }
}

/** A sink's changes take their versions from their commits, before merging loses which those were. */
export function sinkView(sender: string, sieve: Sieve): ChangeView {
  const versionOf = commitVersions(sender)
  return ({ key, previous, row }, commit, table) =>
    sieve(table, key, row) ? { previous, row: wrap(versionOf(commit), row) } : undefined
}

async function readAuthorities(path: string | undefined, baseDir: string): Promise<string | undefined> {
  if (path === undefined) return undefined
  const refusal = (cause: string): UpsinkError => new UpsinkError('CONFIG', `A WAN target's ca-file ${cause}.`)
  const pem = await readFile(resolve(baseDir, path), 'utf8').catch((error: unknown) => {
    throw refusal(`cannot be read: ${messageOf(error)}`)
  })
  if (!pem.includes('CERTIFICATE-----')) throw refusal(`holds no certificate in PEM form: ${path}`)
  return pem.replace(/^\uFEFF/, '')
}
