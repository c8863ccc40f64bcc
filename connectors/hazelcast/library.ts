// hazelcast-client gives connections, the cluster's view and the map's calls. Its public interface has no way to send a
// request exactly once, to page through a map or to leave bytes as they are, so this file names the inner parts we use.

import { createRequire } from 'node:module'
import type * as Hazelcast from 'hazelcast-client'
import { UpsinkError } from '../../src/support/errors.ts'

/** A key or a value as the members store it. */
export interface Data {
  toBuffer(): Buffer
  getPartitionHash(): number
}

export interface Frame {
  readonly content: Buffer
  isEndFrame(): boolean
}

export interface Message {
  addFrame(frame: Frame): void
  nextFrame(): Frame
  setMessageType(type: number): void
  setRetryable(isRetryable: boolean): void
  /** Called as it is written to a socket. */
  toBuffer(): Buffer
  getNumberOfBackupAcks(): number
}

/** One socket to one member. */
export type MemberConnection = object

interface Invocation {
  partitionId: number
  connection: MemberConnection
}

interface InvocationService {
  invoke(invocation: Invocation): Promise<Message>
  invokeOnPartition<T>(request: Message, partition: number, decode: (response: Message) => T): Promise<T>
}

export type Client = Hazelcast.Client & {
  readonly proxyManager: {
    getOrCreateProxy(name: string, service: string, tellsMembers: false): Promise<Hazelcast.IMap<Data, Data>>
    createProxy(name: string, service: string, onCreated: () => unknown): Promise<unknown>
  }
  getInvocationService(): InvocationService
  getPartitionService(): { getPartitionOwner(partition: number): object | undefined }
  getListenerService(): { registerListener(codec: object, onEvent: (event: Message) => void): Promise<string> }
  getClusterService(): { waitForInitialMemberList(): Promise<void> }
  getConnectionManager(): {
    connectToAllClusterMembers(): Promise<void>
    tryConnectToAllClusterMembers(members: Hazelcast.Member[]): Promise<void>
    getConnectionRegistry(): {
      getConnection(member: object): MemberConnection | undefined
      getRandomConnection(): MemberConnection | null
      checkIfInvocationAllowed(): Error | null
    }
  }
}

export interface Library {
  readonly api: typeof Hazelcast
  readonly HeapData: new (bytes: Buffer) => Data
  readonly Invocation: new (service: InvocationService, request: Message, retryForMs: number) => Invocation
  readonly ClientMessage: { createForEncode(): Message }
  readonly Frame: { new (content: Buffer): Frame; createInitialFrame(bytes: number): Frame }
  readonly MapPutAllCodec: { encodeRequest(map: string, entries: [Data, Data][], triggersLoader: boolean): Message }
  readonly MapDeleteCodec: { encodeRequest(map: string, key: Data, thread: number): Message }
}

const INNER_MODULES = [
  'serialization/HeapData',
  'invocation/InvocationService',
  'protocol/ClientMessage',
  'codec/MapPutAllCodec',
  'codec/MapDeleteCodec',
]

/** The message's type, its correlation id and its partition. */
const HEAD_BYTES = 16

const load = createRequire(import.meta.url)
let loaded: Library | undefined

/** Undefined if the package is there. */
export function missingLibrary(): string | undefined {
  try {
    load.resolve('hazelcast-client')
    return undefined
  } catch {
    return 'Hazelcast needs the package hazelcast-client, which is not installed. Run: npm install hazelcast-client@5.6'
  }
}

export function library(): Library {
  if (loaded) return loaded
  const problem = missingLibrary()
  if (problem) throw new UpsinkError('CONFIG', problem)
  const inner = INNER_MODULES.map((path) => load(`hazelcast-client/lib/${path}`))
  loaded = Object.assign({ api: load('hazelcast-client') }, ...inner) as Library
  return loaded
}

/** A request that is safe to repeat, for which the client has no codec: its fields of fixed size, then a frame for each other. */
export function requestOf(type: number, fixed: Buffer, ...others: Buffer[]): Message {
  const { ClientMessage, Frame } = library()
  const request = ClientMessage.createForEncode()
  const head = Frame.createInitialFrame(HEAD_BYTES + fixed.length)
  fixed.copy(head.content, HEAD_BYTES)
  for (const frame of [head, ...others.map((content) => new Frame(content))]) request.addFrame(frame)
  request.setMessageType(type)
  request.setRetryable(true)
  return request
}
