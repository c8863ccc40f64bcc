// The gateway spells keys and values in base64 and 64-bit numbers as strings, and leaves out fields that are 0 or empty.

import type {
  CoordinationStore,
  Entry,
  Lease,
  Put,
  PutOutcome,
  Range,
  Snapshot,
  StoreEvent,
} from '../../src/coordination/store.ts'
import { messageOf, UpsinkError } from '../../src/support/errors.ts'
import { Mutex } from '../../src/support/mutex.ts'
import type { EtcdSettings } from './config.ts'
import { Gateway, isNotFound, type Patience, type Reply } from './gateway.ts'

const CALLS_AT_ONCE = 32

interface KeyValue {
  readonly key: string
  readonly value?: string
  readonly create_revision?: string
  readonly mod_revision: string
}

interface Headed {
  readonly header: { readonly revision: string }
}

interface WatchAnswer {
  readonly canceled?: boolean
  readonly cancel_reason?: string
  readonly events?: readonly { readonly type?: 'DELETE'; readonly kv: KeyValue }[]
}

const encode = (text: string): string => Buffer.from(text).toString('base64')
const decode = (base64 = ''): string => Buffer.from(base64, 'base64').toString()

function spanOf({ key, isPrefix }: Range): { key: string; range_end?: string } {
  if (!isPrefix) return { key: encode(key) }
  // No byte of UTF-8 is 0xff, so the last one can always be raised.
  const end = Buffer.from(key)
  end[end.length - 1]++
  return { key: encode(key), range_end: end.toString('base64') }
}

function entryOf({ key, value, create_revision: created = '0', mod_revision: modified }: KeyValue): Entry {
  return {
    key: decode(key),
    value: decode(value),
    createdRevision: BigInt(created),
    modifiedRevision: BigInt(modified),
  }
}

export class EtcdStore implements CoordinationStore {
  readonly gateway: Gateway
  readonly #lanes = Array.from({ length: CALLS_AT_ONCE }, () => new Mutex())
  #calls = 0

  constructor(settings: EtcdSettings, patience: Patience) {
    this.gateway = new Gateway(settings, patience)
  }

  async read(range: Range, signal: AbortSignal): Promise<Snapshot> {
    const request = { ...spanOf(range), sort_target: 'CREATE', sort_order: 'ASCEND' }
    const { answer } = await this.#inTurn<Headed & { kvs?: KeyValue[] }>('kv/range', request, signal)
    return { entries: (answer.kvs ?? []).map(entryOf), revision: BigInt(answer.header.revision) }
  }

  /** Without their values, which may be large. */
  async keys(prefix: string, signal: AbortSignal): Promise<string[]> {
    const request = { ...spanOf({ key: prefix, isPrefix: true }), keys_only: true }
    const { answer } = await this.#inTurn<{ kvs?: KeyValue[] }>('kv/range', request, signal)
    return (answer.kvs ?? []).map(({ key }) => decode(key))
  }

  async put({ key, value, leaseId, ifRevision }: Put, signal: AbortSignal): Promise<PutOutcome> {
    const condition = { key: encode(key), target: 'MOD', result: 'EQUAL', mod_revision: String(ifRevision) }
    const request = {
      compare: ifRevision === undefined ? [] : [condition],
      success: [{ request_put: { key: encode(key), value: encode(value), lease: leaseId } }],
    }
    try {
      const { answer, isRepeat } = await this.#inTurn<Headed & { succeeded?: true }>('kv/txn', request, signal)
      if (answer.succeeded) return BigInt(answer.header.revision)
      return isRepeat ? 'unsure' : 'refused'
    } catch (error) {
      if (isNotFound(error)) return 'lease-gone'
      throw error
    }
  }

  async delete(range: Range, signal: AbortSignal): Promise<void> {
    await this.#inTurn('kv/deleterange', spanOf(range), signal)
  }

  async *watch(range: Range, afterRevision: bigint, signal: AbortSignal): AsyncIterable<readonly StoreEvent[]> {
    const request = { create_request: { ...spanOf(range), start_revision: String(afterRevision + 1n) } }
    try {
      for await (const answer of this.gateway.stream<WatchAnswer>('watch', request, signal)) {
        if (answer.canceled) throw new Error(answer.cancel_reason ?? 'its revision was compacted')
        if (!answer.events) continue
        yield answer.events.map(({ type, kv }) => {
          const entry = entryOf(kv)
          return { key: entry.key, revision: entry.modifiedRevision, entry: type === 'DELETE' ? undefined : entry }
        })
      }
      throw new Error('the member closed it')
    } catch (error) {
      throw new UpsinkError('UNAVAILABLE', `A watch on etcd ended: ${messageOf(error)}.`)
    }
  }

  async grant(ttlMs: number, signal: AbortSignal): Promise<Lease> {
    const request = { TTL: Math.ceil(ttlMs / 1000) }
    const { answer } = await this.gateway.call<{ ID: string; TTL: string }>('lease/grant', request, signal)
    return { id: answer.ID, ttlMs: Number(answer.TTL) * 1000 }
  }

  async renew(leaseId: string, signal: AbortSignal): Promise<boolean> {
    const { answer } = await this.gateway.call<{ TTL?: string }>('lease/keepalive', { ID: leaseId }, signal)
    return Number(answer.TTL) > 0
  }

  async revoke(leaseId: string, signal: AbortSignal): Promise<void> {
    await this.gateway.call('lease/revoke', { ID: leaseId }, signal).catch((error) => {
      if (!isNotFound(error)) throw error
    })
  }

  close(): void {
    this.gateway.close()
  }

  /** Calls on keys take turns, so that a burst of them opens few sockets and never holds up a heartbeat. */
  #inTurn<Answer>(path: string, body: object, signal: AbortSignal): Promise<Reply<Answer>> {
    const lane = this.#lanes.find(({ isBusy }) => !isBusy) ?? this.#lanes[this.#calls++ % CALLS_AT_ONCE]
    const sinceMs = performance.now()
    return lane.run(() => this.gateway.call<Answer>(path, body, signal, sinceMs))
  }
}
