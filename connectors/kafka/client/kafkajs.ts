// The parts of kafkajs that we use: one connection with its SASL exchange, and the encodings of the admin, group and
// transaction requests. They lie below its public clients, whose data path and retries lose records, so the version is
// pinned. They load on first use, since a replay needs none of them.

import { createRequire } from 'node:module'
import type { Socket } from 'node:net'

export interface Exchange {
  readonly request: {
    readonly apiKey: number
    readonly apiVersion: number
    readonly apiName: string
    encode(): Promise<{ readonly buf: Buffer; readonly buffer: Buffer }>
  }
  readonly response: { decode(payload: Buffer): unknown; parse(decoded: unknown): unknown }
}

export type ApiVersions = Record<number, { readonly minVersion: number; readonly maxVersion: number }>

export type Api = Omit<Exchange['request'], 'encode'>

interface QueuedRequest {
  readonly entry: Api & {
    readonly correlationId: number
    resolve(response: { readonly payload: Buffer }): void
    reject(error: Error): void
  }
  readonly expectResponse: true
  sendRequest(): void
}

export interface KafkajsConnection {
  readonly requestQueue: {
    readonly pending: readonly unknown[]
    push(request: QueuedRequest): void
    maybeThrottle(durationMs: number): void
    scheduleCheckPendingRequests(): void
    fulfillRequest(response: { correlationId: number; size: number; payload: Buffer }): void
    rejectAll(error: Error): void
    destroy(): void
  }
  nextCorrelationId(): number
  connect(): Promise<unknown>
  setVersions(versions: ApiVersions): void
  setSupportAuthenticationProtocol(isSupported: boolean): void
  authenticate(): Promise<void>
  send(exchange: Exchange): Promise<unknown>
}

interface ConnectionOptions {
  readonly host: string
  readonly port: number
  readonly clientId: string
  readonly sasl: object | undefined
  readonly logger: object
  readonly connectionTimeout: number
  readonly reauthenticationThreshold: number
  readonly enforceRequestTimeout: false
  socketFactory(options: { onConnect: () => void }): Socket
}

interface Kafkajs {
  readonly Connection: new (options: ConnectionOptions) => KafkajsConnection
  readonly requests: Record<string, { protocol(choice: { version: number }): (fields: object) => Exchange }>
  readonly errorCodes: readonly { readonly code: number; readonly type: string }[]
  readonly MemberMetadata: {
    encode(fields: { version: number; topics: readonly string[]; userData: Buffer }): Buffer
    decode(bytes: Buffer): { userData: Buffer }
  }
  readonly MemberAssignment: {
    encode(fields: { version: number; assignment: Record<string, number[]>; userData: Buffer }): Buffer
    decode(bytes: Buffer): { userData: Buffer } | null
  }
}

let loaded: Kafkajs | undefined

export function kafkajs(): Kafkajs {
  if (loaded) return loaded
  const require = createRequire(import.meta.url)
  const { MemberMetadata, MemberAssignment } = require('kafkajs/src/consumer/assignerProtocol')
  loaded = {
    Connection: require('kafkajs/src/network/connection'),
    requests: require('kafkajs/src/protocol/requests').requests,
    errorCodes: require('kafkajs/src/protocol/error').errorCodes,
    MemberMetadata,
    MemberAssignment,
  }
  return loaded
}

const ignore = (): void => {}

/** Every failure also reaches the caller, and kafkajs's debug lines hold SASL bytes. */
const SILENT = { namespace: (): object => SILENT, debug: ignore, info: ignore, warn: ignore, error: ignore }

/** A connection that runs no timer while it is idle, which leaves request timeouts to its user. */
export function quietConnection(
  options: Omit<ConnectionOptions, 'logger' | 'enforceRequestTimeout'>,
): KafkajsConnection {
  const connection = new (kafkajs().Connection)({ ...options, logger: SILENT, enforceRequestTimeout: false })
  const queue = connection.requestQueue
  const schedule = queue.scheduleCheckPendingRequests.bind(queue)
  // Left alone, it sets a new 1 ms timer each time that one fires, also with nothing to send.
  queue.scheduleCheckPendingRequests = () => {
    if (queue.pending.length > 0) schedule()
  }
  return connection
}
