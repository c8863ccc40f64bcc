import { once } from 'node:events'
import { get, type IncomingMessage, type ServerResponse } from 'node:http'
import { connect } from 'node:net'
import { text } from 'node:stream/consumers'
import { setTimeout as sleep } from 'node:timers/promises'
import { expect, onTestFinished, test, vi } from 'vitest'
import { linesOf } from '../../src/client/answer-lines.ts'
import { readBody } from '../../src/server/body.ts'
import { serverSchema } from '../../src/server/config.ts'
import { openListener } from '../../src/server/listener.ts'
import { sendLines } from '../../src/server/responses.ts'
import { UpsinkError } from '../../src/support/errors.ts'
import { LIMITS } from '../../src/support/limits.ts'
import { change } from '../support/memory-source.ts'
import { toArray } from '../support/scratch.ts'
import { logInto } from '../support/tables.ts'
import { serving } from './serving.ts'

const GET = 'GET / HTTP/1.1\r\nHost: localhost\r\n\r\n'

async function listening(limits: object, serve: (request: IncomingMessage, response: ServerResponse) => Promise<any>) {
  const logs: any[] = []
  const listener = await openListener(serverSchema.parse({ port: 0, limits }), logInto(logs), serve)
  onTestFinished(() => listener.close())
  const send = (bytes: string) => {
    const socket = connect(Number(new URL(listener.url).port), '127.0.0.1').on('error', () => undefined)
    onTestFinished(() => void socket.destroy())
    socket.write(bytes)
    return socket
  }
  return { url: listener.url, logs, send }
}

test('an address that other machines can reach needs a token', () => {
  const needsToken = (host: string) => !serverSchema.safeParse({ host }).success
  expect(serverSchema.parse({}).host).toBe('127.0.0.1')
  expect(['0.0.0.0', '::', '192.0.2.1', 'localhost.test', '127.0.0.1.test', '127.0.0.256'].every(needsToken)).toBe(true)
  expect(['localhost', '127.0.0.1', '::1'].some(needsToken)).toBe(false)
})

test('a client that leaves its answer unread is cut off, and the work for it ends', async () => {
  let hasEnded = false
  async function* endless() {
    try {
      for (;;) yield Buffer.alloc(2 ** 25)
    } finally {
      hasEnded = true
    }
  }
  const { send, logs } = await listening({ 'slow-client': '1s' }, (_, response) =>
    sendLines(response, endless()).catch(() => undefined),
  )
  send(GET)
  await vi.waitFor(() => expect(hasEnded).toBe(true), 30_000)
  expect(logs).toMatchObject([{ msg: expect.stringContaining('slow-client') }])
})

test('a request that never ends is cut off, but an answer may take its time', async () => {
  const { send } = await listening({ 'slow-client': '1s' }, async (_, response) =>
    response.end(await sleep(1200, 'late')),
  )
  const stalled = ['', GET.slice(0, 20)].map((bytes) => once(send(bytes).resume(), 'close'))
  expect(await text(send(GET.replace('Host', 'Connection: close\r\nHost')))).toMatch(/^HTTP\/1.1 200.*late$/s)
  await Promise.all(stalled)
})

test('connections and requests past the limit are refused, until there is room again', async () => {
  const waiting: (() => void)[] = []
  const { send, logs } = await listening({ connections: 2 }, async (_, response) => {
    await new Promise<void>((resolve) => waiting.push(resolve))
    response.end()
  })
  const pipelined = text(send(GET.repeat(3)))
  await vi.waitFor(() => expect(waiting).toHaveLength(2), 30_000)
  const idle = send('')
  await once(idle, 'connect')
  await once(send('').resume(), 'close')
  expect(logs).toMatchObject([{ msg: expect.stringContaining('limits.connections') }])
  for (const answer of waiting) answer()
  expect((await pipelined).match(/HTTP\/1.1 \d+/g)).toEqual(['HTTP/1.1 200', 'HTTP/1.1 200', 'HTTP/1.1 503'])
  idle.write(GET)
  await vi.waitFor(() => expect(waiting).toHaveLength(3), 30_000)
})

test('a body past its limit is refused, announced or not', async () => {
  const { send } = await listening({}, async (request, response) => {
    response.statusCode = await readBody(request, 4).then(
      () => 200,
      ({ status }) => status,
    )
    response.end()
  })
  const post = (rest: string) => text(send(`POST / HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n${rest}`))
  expect(await post('Content-Length: 4\r\n\r\nfour')).toContain(' 200 ')
  expect(await post('Content-Length: 5\r\n\r\n')).toContain(' 413 ')
  expect(await post('Transfer-Encoding: chunked\r\n\r\n5\r\nfive!\r\n')).toContain(' 413 ')
})

test('the longest key fits a request, and a far longer request is refused', async () => {
  const id = 'é'.repeat(LIMITS.keyBytes / 2 - 10)
  const { read } = await serving([change('+I', { id })])
  expect(await (await read(`/sinks/orders/rows/${id}`)).json()).toEqual({ id })
  expect(
    await read(`/sinks/orders/rows/${id.repeat(3)}`).then(
      ({ status }) => status,
      () => 431,
    ),
  ).toBe(431)
})

test('an answer that fails midway is broken off, with the cause', async () => {
  async function* failing() {
    yield '{"id":1}\n'
    throw new UpsinkError('STATE_DAMAGED', 'The file "a" fails its checksum.')
  }
  const { url } = await listening({}, (_, response) => sendLines(response, failing()).catch(() => response.destroy()))
  const [response] = await once(get(url), 'response')
  // A slow reader still has the cause to read when the connection breaks.
  await new Promise((closed) => response.on('error', () => undefined).on('close', closed))
  await expect(toArray(linesOf(response))).rejects.toMatchObject({
    code: 'STATE_DAMAGED',
    message: 'The answer broke off. The file "a" fails its checksum.',
  })
})

test('the work for an answer that waits behind another ends with their connection', async () => {
  let working = 0
  async function* endless() {
    for (;;) yield Buffer.alloc(2 ** 20)
  }
  const { send } = await listening({}, async (_, response) => {
    working++
    await sendLines(response, endless()).finally(() => working--)
  })
  const socket = send(GET.repeat(2))
  await vi.waitFor(() => expect(working).toBe(2), 30_000)
  socket.destroy()
  await vi.waitFor(() => expect(working).toBe(0), 30_000)
})

test('subscribers leave half the connections to other requests', async () => {
  const { url, read } = await serving([], { server: { limits: { connections: 4 } } })
  const subscribe = async () =>
    (await once(get(`${url}/sinks/orders/changes`), 'response'))[0].on('error', () => undefined).resume()
  const answers = [await subscribe(), await subscribe(), await subscribe()]
  expect(answers.map(({ statusCode }) => statusCode)).toEqual([200, 200, 503])
  expect((await read('/health')).status).toBe(200)
})
