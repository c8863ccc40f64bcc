import { setMaxListeners } from 'node:events'
import { Socket } from 'node:net'
import { pipeline } from 'node:stream/promises'
import pg from 'pg'
import copyStreams from 'pg-copy-streams'
import { abortable } from '../../src/outbox/waiting.ts'

/** A hundred sinks must not need a hundred connections, which is all that a server allows by default. */
const MOST_SESSIONS = 20

export interface Session {
  /** Without values the text may hold several statements, and the last one's rows are given. */
  rows<Row>(text: string, values?: unknown[]): Promise<Row[]>
  /** Runs a COPY FROM STDIN. Each chunk is made while Postgres takes the one before. */
  copy(statement: string, chunks: Iterable<Buffer>): Promise<void>
  /** Gives the session back, or closes it if it may still be in a transaction. */
  release(isClean: boolean): void
}

interface SharedPool {
  readonly pool: pg.Pool
  readonly sockets: Set<Socket>
  users: number
}

const pools = new Map<string, SharedPool>()

/** A share in the process's sessions with one URL. Nothing outlives a transaction, so a pooler may be in between. */
export class Database {
  readonly #url: string
  readonly #shared: SharedPool
  readonly #closing = new AbortController()

  constructor(url: string) {
    this.#url = url
    this.#shared = pools.get(url) ?? openPool(url)
    this.#shared.users++
    pools.set(url, this.#shared)
    setMaxListeners(0, this.#closing.signal)
  }

  /** `close` ends it, in the middle of a statement too. */
  async session(): Promise<Session> {
    const { signal } = this.#closing
    signal.throwIfAborted()
    const connecting = this.#shared.pool.connect()
    const client = await abortable(connecting, signal).catch((error) => {
      connecting.then((late) => late.release(), ignore)
      throw error
    })
    let isReleased = false
    const release = (isClean: boolean): void => {
      if (isReleased) return
      isReleased = true
      signal.removeEventListener('abort', abort)
      client.release(!isClean)
    }
    const abort = (): void => release(false)
    signal.addEventListener('abort', abort)
    return {
      release,
      async copy(statement, chunks) {
        signal.throwIfAborted()
        await abortable(pipeline(chunks, client.query(copyStreams.from(statement))), signal)
      },
      async rows(text, values) {
        signal.throwIfAborted()
        const results = [await abortable(client.query(text, values), signal)].flat()
        return results[results.length - 1].rows
      },
    }
  }

  /** The work begins the transaction itself, in one round trip with its first statements. */
  async transaction<T>(work: (session: Session) => Promise<T>): Promise<T> {
    const session = await this.session()
    let isClean = false
    try {
      const result = await work(session)
      await session.rows('COMMIT')
      isClean = true
      return result
    } catch (error) {
      isClean = await session.rows('ROLLBACK').then(Boolean, () => false)
      throw error
    } finally {
      session.release(isClean)
    }
  }

  close(): void {
    if (this.#closing.signal.aborted) return
    this.#closing.abort(new Error('the connection was closed'))
    if (--this.#shared.users > 0) return
    pools.delete(this.#url)
    this.#shared.pool.end().catch(ignore)
    // A server that has gone silent would never finish the goodbye.
    for (const socket of this.#shared.sockets) socket.destroy()
  }
}

function openPool(url: string): SharedPool {
  const sockets = new Set<Socket>()
  const pool = new pg.Pool({
    connectionString: url,
    fallback_application_name: 'upsink',
    max: MOST_SESSIONS,
    idleTimeoutMillis: 30_000,
    connectionTimeoutMillis: 15_000,
    keepAlive: true,
    keepAliveInitialDelayMillis: 10_000,
    stream() {
      const socket = new Socket().on('close', () => sockets.delete(socket))
      sockets.add(socket)
      return socket
    },
  })
  // A session's failure also reaches the statement that it concerns, if there is one.
  pool.on('error', ignore).on('connect', (client) => client.on('error', ignore))
  return { pool, sockets, users: 0 }
}

function ignore(): void {}
