// The sockets of the server, and the limits that keep clients from using up the process.

import { once } from 'node:events'
import { createServer, type IncomingMessage, type Server, type ServerOptions, type ServerResponse } from 'node:http'
import type { AddressInfo, Socket } from 'node:net'
import type { Logger } from 'pino'
import { messageOf, UpsinkError } from '../support/errors.ts'
import { LIMITS } from '../support/limits.ts'
import { LogLimit } from '../support/log-limit.ts'
import { GuardedResponse } from './access.ts'
import type { ServerSettings } from './config.ts'
import { sendJson } from './responses.ts'

export interface Listener {
  readonly url: string
  close(): Promise<void>
}

/** Room for two of the longest keys, percent-encoded, and for the headers. */
const MOST_HEAD_BYTES = 8 * LIMITS.keyBytes
const LONGEST_SILENCE_MS = 10_000

export function urlOf(host: string, port: number, tls?: ServerSettings['tls']): string {
  return `${tls ? 'https' : 'http'}://${host.includes(':') ? `[${host}]` : host}:${port}`
}

async function serverFor({ tls, limits }: ServerSettings): Promise<Server> {
  const requestTimeout = limits['slow-client']
  const headersTimeout = Math.min(requestTimeout, LONGEST_SILENCE_MS)
  const options: ServerOptions = {
    ServerResponse: GuardedResponse,
    maxHeaderSize: MOST_HEAD_BYTES,
    requestTimeout,
    headersTimeout,
    connectionsCheckingInterval: Math.ceil(requestTimeout / 2),
  }
  if (!tls) return createServer(options).setTimeout(headersTimeout)
  const [https, { serverCredentials }] = await Promise.all([import('node:https'), import('./tls.ts')])
  const secure = { ...options, ...(await serverCredentials(tls)), handshakeTimeout: headersTimeout }
  return https.createServer(secure).setTimeout(headersTimeout)
}

/** `serve` must not reject. */
export async function openListener(
  settings: ServerSettings,
  log: Logger,
  serve: (request: IncomingMessage, response: ServerResponse) => Promise<void>,
): Promise<Listener> {
  const { host, port, tls, limits } = settings
  const server = await serverFor(settings)
  const logLimit = new LogLimit()
  const warn = (message: string): void => {
    if (logLimit.allows(Date.now())) log.warn(limits, message)
  }
  // Node's own list leaves out those that are still shaking hands.
  const sockets = new Set<Socket>()
  let requestCount = 0

  server.maxConnections = limits.connections
  server.on('drop', () => warn('refused a connection past server.limits.connections'))
  server.on('connection', (socket) => sockets.add(socket.once('close', () => sockets.delete(socket))))
  server.on('request', async (request, response) => {
    // Silence is the client's fault only while something waits for it: an answer may take minutes to work out.
    response.setTimeout(limits['slow-client'], () => {
      if (response.writableLength === 0) return
      warn('cut off a client that left its answer unread for server.limits.slow-client')
      response.destroy()
    })
    // One connection can carry any number of requests, and their work may outlast it.
    if (requestCount >= limits.connections) {
      response.setHeader('retry-after', '1').setHeader('connection', 'close')
      return sendJson(response, 503, {
        error: 'The server has all the requests that server.limits.connections allows.',
      })
    }
    requestCount++
    await serve(request, response)
    requestCount--
  })

  await once(server.listen(port, host), 'listening').catch((error: unknown) => {
    const advice = 'Set another server.host or server.port.'
    throw new UpsinkError('CONFLICT', `Cannot listen on ${host}:${port} (${messageOf(error)}). ${advice}`)
  })
  server.on('error', (error) => warn(`cannot take a connection: ${messageOf(error)}`))
  return {
    url: urlOf(host, (server.address() as AddressInfo).port, tls),
    close: async () => {
      server.close()
      for (const socket of sockets) socket.destroy()
      await once(server, 'close')
    },
  }
}
