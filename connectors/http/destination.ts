import http, { type IncomingMessage } from 'node:http'
import https from 'node:https'
import { keyJson } from '../../src/changelog/key.ts'
import {
  type Batch,
  type Connection,
  type Destination,
  RetryLater,
  Unreachable,
  type Writer,
} from '../../src/outbox/destination.ts'
import { describeOutage } from '../../src/outbox/outage.ts'
import { ByteWriter } from '../../src/support/bytes.ts'
import { UpsinkError } from '../../src/support/errors.ts'
import { endpointsOf } from '../endpoints.ts'

export interface HttpSettings {
  readonly urls: readonly string[]
  readonly headers: Readonly<Record<string, string>>
  readonly timeoutMs: number
}

/** The answers that blame the batch's content. Any other may be a deployment in progress or an expired token. */
const REJECTIONS = [400, 413, 422]
const LONGEST_RETRY_AFTER_MS = 24 * 3_600_000
const IDLE_SOCKET_MS = 4000
const QUOTED_CHARACTERS = 200

export function createHttpDestination(settings: HttpSettings): Destination {
  const endpoints = endpointsOf(settings.urls)
  return {
    guarantee: 'at-least-once',
    endpoints: [...endpoints.keys()],
    connect: async (writer) =>
      connect(new URL(endpoints.get(writer.endpoint ?? '') ?? settings.urls[0]), settings, writer),
  }
}

function connect(url: URL, { headers, timeoutMs }: HttpSettings, writer: Writer): Connection {
  const client = url.protocol === 'https:' ? https : http
  // An idle socket is closed before most servers would close it, which could cut a request that is just starting.
  const agent = new client.Agent({ keepAlive: true, timeout: IDLE_SOCKET_MS })
  const closing = new AbortController()

  function post(body: Buffer, idempotencyKey: string): Promise<{ response: IncomingMessage; text: string }> {
    return new Promise((resolve, reject) => {
      const request = client.request(url, {
        method: 'POST',
        agent,
        signal: closing.signal,
        headers: { ...headers, 'content-type': 'application/json', 'idempotency-key': idempotencyKey },
      })
      const timer = setTimeout(
        () => request.destroy(new Error(`${url.host} gave no answer in ${timeoutMs} ms`)),
        timeoutMs,
      )
      let hasConnected = false
      request.on('socket', (socket) => {
        if (request.reusedSocket) hasConnected = true
        else socket.once(client === https ? 'secureConnect' : 'connect', () => (hasConnected = true))
      })
      request.on('error', (error) => reject(hasConnected ? error : new Unreachable(describeOutage(error))))
      request.on('close', () => clearTimeout(timer))
      request.on('response', (response) => {
        let text = ''
        response.setEncoding('utf8').on('data', (chunk) => {
          if (text.length < QUOTED_CHARACTERS) text += chunk
        })
        // The status is the answer, even if its body is cut short.
        response.on('close', () => resolve({ response, text }))
      })
      request.end(body)
    })
  }

  return {
    mark: undefined,
    async write(batch) {
      closing.signal.throwIfAborted()
      if (batch.changes.length === 0) return
      const body = bodyOf(batch, writer.prefix + writer.sink)
      const { response, text } = await post(body, `${batch.conversation}:${batch.sequence}`)
      const status = response.statusCode ?? 0
      if (status >= 200 && status < 300) return
      const answer = `${url.host} answered ${status}`
      if (!REJECTIONS.includes(status)) throw new RetryLater(answer, retryAfterMs(response.headers['retry-after']))
      const reason = withoutSecrets(text, url, headers).slice(0, QUOTED_CHARACTERS)
      throw new UpsinkError('REJECTED', reason ? `${answer}: ${JSON.stringify(reason)}` : answer)
    },
    async close() {
      closing.abort()
      agent.destroy()
    },
  }
}

function bodyOf({ changes, table, conversation, sequence }: Batch, name: string): Buffer {
  const out = new ByteWriter(16 * 1024)
  out.text(`${JSON.stringify({ table: name, conversation, sequence }).slice(0, -1)},"changes":[`)
  const writeRow = (view: DataView, start: number, end: number): void =>
    start === end ? out.text('null') : out.range(view, start, end)
  for (const [index, { bytes, view, keyStart, previousStart, rowStart, end }] of changes.entries()) {
    out.text(`${index > 0 ? ',' : ''}{"key":${keyJson(table, bytes, keyStart, previousStart)},"previous":`)
    writeRow(view, previousStart, rowStart)
    out.text(',"row":')
    writeRow(view, rowStart, end)
    out.text('}')
  }
  out.text(']}')
  return out.written()
}

/** The header holds seconds or a date. */
function retryAfterMs(header = ''): number {
  const delayMs = /^\d+$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.now()
  return delayMs > 0 ? Math.min(delayMs, LONGEST_RETRY_AFTER_MS) : 0
}

/** An error page may repeat the request. */
function withoutSecrets(text: string, url: URL, headers: HttpSettings['headers']): string {
  const sent = [...Object.values(headers).flatMap((value) => value.split(' ')), ...url.searchParams.values()]
  const basic = url.password && Buffer.from(`${url.username}:${url.password}`).toString('base64')
  return [...sent, url.pathname, url.password, basic]
    .filter((secret) => secret.length > 3)
    .reduce((rest, secret) => rest.replaceAll(secret, '***'), text)
}
