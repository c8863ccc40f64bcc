import { execFileSync } from 'node:child_process'
import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { freePorts, ServerProcess } from './process.ts'

export interface Etcd {
  readonly endpoints: string[]
  /** In the order of the endpoints. One that is stopped keeps its data. */
  readonly members: ServerProcess[]
  /** With `tls`: the one certificate that the members show, trust and ask of clients. */
  readonly tls: { 'ca-file': string; 'cert-file': string; 'key-file': string }
  /** Posts to a member's JSON gateway, if that is plain HTTP. */
  call(path: string, body?: object, member?: number): Promise<any>
  /** Stops the members and removes their data. */
  close(): Promise<void>
}

/** Starts a real etcd cluster on loopback. */
export async function startEtcd({ members: count = 1, tls: hasTls = false } = {}): Promise<Etcd> {
  const dir = await mkdtemp(join(tmpdir(), 'upsink-etcd-'))
  const ports = await freePorts(2 * count)
  const endpoints = ports.slice(0, count).map((port) => `${hasTls ? 'https' : 'http'}://127.0.0.1:${port}`)
  const peers = ports.slice(count).map((port) => `http://127.0.0.1:${port}`)
  const [cert, key] = [join(dir, 'cert.pem'), join(dir, 'key.pem')]
  if (hasTls) {
    const request =
      'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /O=upsink -addext subjectAltName=IP:127.0.0.1'
    execFileSync('openssl', [...request.split(' '), '-keyout', key, '-out', cert], { stdio: 'ignore' })
  }
  const members = endpoints.map((endpoint, i) => {
    const flags = {
      name: `m${i}`,
      'data-dir': join(dir, `m${i}`),
      'listen-client-urls': endpoint,
      'advertise-client-urls': endpoint,
      'listen-peer-urls': peers[i],
      'initial-advertise-peer-urls': peers[i],
      'initial-cluster': peers.map((peer, other) => `m${other}=${peer}`).join(),
      'heartbeat-interval': 50,
      'election-timeout': 500,
      'bcrypt-cost': 4,
      ...(hasTls && { 'cert-file': cert, 'key-file': key, 'trusted-ca-file': cert, 'client-cert-auth': true }),
    }
    const server: ServerProcess = new ServerProcess({
      command: 'etcd',
      args: Object.entries(flags).map(([flag, value]) => `--${flag}=${value}`),
      logFile: join(dir, `m${i}.log`),
      port: ports[i],
      isReady: () => server.log().includes('ready to serve client requests'),
    })
    return server
  })
  await Promise.all(members.map((member) => member.start()))
  return {
    endpoints,
    members,
    tls: { 'ca-file': cert, 'cert-file': cert, 'key-file': key },
    async call(path, body = {}, member = 0) {
      return (await fetch(`${endpoints[member]}/v3/${path}`, { method: 'POST', body: JSON.stringify(body) })).json()
    },
    async close() {
      await Promise.all(members.map((member) => member.stop()))
      await rm(dir, { recursive: true, force: true })
    },
  }
}
