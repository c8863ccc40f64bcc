import { once } from 'node:events'
import { createServer } from 'node:http'
import type { AddressInfo } from 'node:net'
import { expect, onTestFinished, test, vi } from 'vitest'
import { createUpsinkDestination } from '../../../connectors/upsink/destination.ts'
import { senderOf } from '../../../src/map/standalone/wan/version.ts'
import { destinationConformance } from '../../../src/outbox/conformance/index.ts'
import { Trial } from '../../../src/outbox/conformance/trial.ts'
import { RetryLater } from '../../../src/outbox/destination.ts'
import { UpsinkError } from '../../../src/support/errors.ts'
import { newDir, startService } from '../../map/standalone/harness.ts'
import { certify } from '../../server/certificates.ts'

const token = 'the-token-of-the-other-site'
const settings = { token, timeoutMs: 60_000, map: 'm', sender: senderOf('test'), policy: 'PassThrough' } as const

async function open() {
  const store = {
    load() {},
    delete() {},
    storeAll(entries: [unknown, any][]) {
      if (entries.some(([, row]) => row.name === 'bad')) throw new UpsinkError('REJECTED', 'it is bad')
    },
  }
  const maps = { m: { 'map-store': { 'class-name': store } }, other_m: {} }
  const service = await startService(newDir(), { server: { port: 0, token }, maps })
  return { destination: createUpsinkDestination({ ...settings, url: service.url! }) }
}

const rejectedRow = { id: 100, name: 'bad' }
for (const { name, run } of destinationConformance({ guarantee: 'exactly-once', open, rejectedRow })) test(name, run)

test('reaches a site over TLS only if its authority is trusted', async () => {
  const authority = certify('authority')
  const target = await startService(newDir(), {
    server: { port: 0, tls: certify('localhost', authority).files },
    maps: { m: {} },
  })
  const url = target.url!.replace('127.0.0.1', 'localhost')
  const source = await startService(newDir(), {
    'wan-replication': { trusted: { url, 'ca-file': authority.files['cert-file'] }, unknown: { url } },
    maps: { m: { 'wan-replication-ref': { trusted: {}, unknown: {} } } },
  })
  await source.map('m').set('k', 1)
  await source.map('m').delivered('wan.trusted')
  expect(await target.map('m').get('k')).toBe(1)
  const refused = () => source.map('m').status().destinations['wan.unknown']
  await vi.waitFor(() => expect(refused().lastError?.message).toMatch(/certificate/), 30_000)
})

test('keeps the path of its URL, and takes silence for an outage', async () => {
  const paths: unknown[] = []
  const server = createServer(({ url }, response) => paths.push(url) === 1 && response.end('<html>'))
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => void server.close().closeAllConnections())
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/proxied/`
  const connect = (timeoutMs: number) =>
    new Trial({ destination: createUpsinkDestination({ ...settings, url, timeoutMs }) }).connect()
  await expect(connect(60_000)).rejects.toThrow(RetryLater)
  expect(paths).toEqual(['/proxied/maps/m/wan/1/sessions'])
  await expect(connect(20)).rejects.toThrow(/gave no answer in 20 ms/)
})
