import { once } from 'node:events'
import { createServer, request } from 'node:http'
import type { AddressInfo } from 'node:net'
import { onTestFinished } from 'vitest'

/** `swallow` answers nothing; `lose-answer` forwards the request and then hangs up. */
type Fate = 'pass' | 'swallow' | 'lose-answer'

/** Stands between a client and a test's etcd, to record its calls and to lose some. */
export async function startRelay(target: string) {
  const relay = {
    url: '',
    calls: [] as { path: string; body: any }[],
    fate: (_path: string): Fate => 'pass',
    beforeHangUp: async () => {},
    bodiesOf: (path: string) => relay.calls.filter((call) => call.path === path).map(({ body }) => body),
  }
  const server = createServer(async (incoming, response) => {
    const body = Buffer.concat(await incoming.toArray().catch(() => []))
    if (body.length === 0) return
    const path = incoming.url!.replace('/v3/', '')
    relay.calls.push({ path, body: JSON.parse(String(body)) })
    const fate = relay.fate(path)
    if (fate === 'swallow') return
    const onward = request(target + incoming.url, { method: 'POST', headers: incoming.headers }, (answer) => {
      if (fate === 'pass') answer.pipe(response.writeHead(answer.statusCode!))
      else relay.beforeHangUp().then(() => response.destroy())
    })
    onward.on('error', () => response.destroy()).end(body)
    response.on('close', () => onward.destroy())
  }).listen(0, '127.0.0.1')
  await once(server, 'listening')
  relay.url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`
  onTestFinished(() => void server.close().closeAllConnections())
  return relay
}
