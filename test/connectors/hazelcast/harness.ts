import { once } from 'node:events'
import { type AddressInfo, connect, createServer, type Socket } from 'node:net'
import { onTestFinished } from 'vitest'
import { type HazelcastConnection, hazelcastSchema } from '../../../connectors/hazelcast/config.ts'
import { jsonOf } from '../../../connectors/hazelcast/data.ts'
import { Link } from '../../../connectors/hazelcast/link.ts'

export const settingsOf = (members: string[], more = {}) => hazelcastSchema.parse({ members, ...more })

/** A client of the test's own, which is closed when the test ends. */
export async function openLink(settings: HazelcastConnection) {
  const link = await Link.open(settings)
  onTestFinished(() => link.close())
  await link.ready()
  return link
}

/** The values as JSON, sorted, by the client's own call for all entries. */
export async function contentsOf(link: Link, map: string) {
  return (await (await link.map(map)).entrySet()).map(([, value]) => String(jsonOf(value))).sort()
}

/** A way to a test's member that can hold back what is sent, as a congested network does, and deliver it later. */
export async function startSlowPath(member: string, ownPort = 0) {
  const [host, port] = member.split(':')
  const sockets: Socket[] = []
  const held: [Socket, Buffer][] = []
  const path = {
    address: '',
    /** From the first chunk that has this text on, all of its connection is held. */
    holdFrom: undefined as string | undefined,
    isHolding: () => held.length > 0,
    cut() {
      for (const socket of sockets) socket.destroy()
    },
    deliver() {
      for (const [onward, chunk] of held.splice(0)) onward.write(chunk)
    },
  }
  const server = createServer((client) => {
    const onward = connect(Number(port), host)
    sockets.push(client.on('error', String), onward.on('error', String))
    let isHeld = false
    client.on('data', (chunk) => {
      if (path.holdFrom !== undefined && chunk.includes(path.holdFrom)) {
        isHeld = true
        path.holdFrom = undefined
      }
      if (isHeld) held.push([onward, chunk])
      else onward.write(chunk)
    })
    client.on('close', () => isHeld || onward.destroy())
    onward.on('data', (chunk) => client.write(chunk))
  }).listen(ownPort, '127.0.0.1')
  await once(server, 'listening')
  path.address = `127.0.0.1:${(server.address() as AddressInfo).port}`
  onTestFinished(() => {
    server.close()
    path.cut()
  })
  return path
}
