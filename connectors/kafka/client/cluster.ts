import { setMaxListeners } from 'node:events'
import { byTopic, groupBy } from './calls.ts'
import { Refusal } from './errors.ts'
import type { Address } from './framed-socket.ts'
import { type Access, describeAddress, Link } from './link.ts'
import { describePartition, leaderOf, type Metadata, type Placement, requestMetadata } from './metadata.ts'

export const ISOLATION = { readUncommitted: 0, readCommitted: 1 } as const
const COORDINATOR_TYPE = { group: 0, transaction: 1 } as const

/** `stable` is where the first open transaction begins, and so where a read_committed reader must stop. */
const EDGES = {
  start: { timestamp: -2, isolationLevel: ISOLATION.readUncommitted },
  stable: { timestamp: -1, isolationLevel: ISOLATION.readCommitted },
  end: { timestamp: -1, isolationLevel: ISOLATION.readUncommitted },
} as const

/** A set of connections to one cluster, made as they are needed. Each method makes one attempt. */
export class Cluster {
  readonly #access: Access
  readonly #links = new Map<string, Link>()
  readonly #closing = new AbortController()
  readonly #seeds: readonly Address[]
  /** The brokers to ask about the cluster, with the one that last answered first. */
  #contacts: readonly Address[]

  constructor(access: Access) {
    this.#access = access
    this.#seeds = access.settings.brokers.map(parseAddress)
    this.#contacts = this.#seeds
    setMaxListeners(0, this.signal)
  }

  /** Aborts when it is closed. */
  get signal(): AbortSignal {
    return this.#closing.signal
  }

  /** Closes it when the signal aborts. Gives the way to call that off. */
  closeOn(signal: AbortSignal): () => void {
    const close = (): void => this.close()
    if (signal.aborted) close()
    else signal.addEventListener('abort', close, { signal: this.signal })
    return () => signal.removeEventListener('abort', close)
  }

  close(): void {
    this.#closing.abort()
    for (const link of this.#links.values()) link.close()
    this.#links.clear()
  }

  /** A request that the broker may hold back needs a `purpose` of its own, or it would hold up the others. */
  async link(address: Address, purpose = ''): Promise<Link> {
    this.signal.throwIfAborted()
    const name = `${describeAddress(address)} ${purpose}`
    const known = this.#links.get(name)
    if (known && !known.isBroken) return known.ready
    for (const [other, { isBroken }] of this.#links) if (isBroken) this.#links.delete(other)
    const link = new Link(this.#access, { host: address.host, port: address.port })
    this.#links.set(name, link)
    return link.ready
  }

  /** Ends the requests that wait on a link. */
  hangUp(address: Address, purpose: string): void {
    this.#links.get(`${describeAddress(address)} ${purpose}`)?.close()
  }

  async anyLink(): Promise<Link> {
    let failure: unknown
    for (const address of this.#contacts) {
      try {
        const link = await this.link(address)
        this.#contacts = distinct([address, ...this.#contacts])
        return link
      } catch (error) {
        if (error instanceof Refusal) throw error
        failure ??= error
      }
    }
    throw failure
  }

  async metadata(topics: readonly string[]): Promise<Metadata> {
    const metadata = await requestMetadata(await this.anyLink(), topics)
    this.#contacts = distinct([this.#contacts[0], ...this.#seeds, ...metadata.brokers])
    return metadata
  }

  /** Those of the topics that exist. */
  async partitions(topics: readonly string[]): Promise<Placement[]> {
    return [...(await this.metadata(topics)).topics.values()].flatMap((topic) => topic.partitions)
  }

  async coordinator(kind: keyof typeof COORDINATOR_TYPE, id: string): Promise<Address> {
    const fields = { groupId: id, coordinatorType: COORDINATOR_TYPE[kind] }
    return (await (await this.anyLink()).call('GroupCoordinator', fields, `the ${kind} ${id}`)).coordinator
  }

  /** One offset for each partition, in their order. A time gives the first at or after it, or -1 where there is none. */
  async offsets(placements: readonly Placement[], edge: keyof typeof EDGES | Date): Promise<number[]> {
    const { timestamp, isolationLevel } =
      edge instanceof Date ? { ...EDGES.stable, timestamp: Math.max(0, edge.getTime()) } : EDGES[edge]
    const found = new Map<string, number>()
    const ask = async ([leader, led]: [Address, Placement[]]): Promise<void> => {
      const topics = byTopic(led, ({ partition }) => ({ partition, timestamp }))
      const about = topics.map(({ topic }) => topic).join(', ')
      const { responses } = await (await this.link(leader)).call('ListOffsets', { isolationLevel, topics }, about)
      for (const { topic, partitions } of responses) {
        for (const { partition, offset } of partitions)
          found.set(describePartition({ topic, partition }), Number(offset))
      }
    }
    await Promise.all(Array.from(groupBy(placements, leaderOf), ask))
    return placements.map((placement) => {
      const offset = found.get(describePartition(placement)) ?? -1
      if (offset < 0 && !(edge instanceof Date && found.has(describePartition(placement))))
        throw new Error(`Kafka gave no offset for ${describePartition(placement)}`)
      return offset
    })
  }
}

function parseAddress(text: string): Address {
  const colon = text.lastIndexOf(':')
  return { host: text.slice(0, colon).replace(/^\[|\]$/g, ''), port: Number(text.slice(colon + 1)) }
}

function distinct(addresses: readonly Address[]): Address[] {
  return [...new Map(addresses.map((address) => [describeAddress(address), address])).values()]
}
