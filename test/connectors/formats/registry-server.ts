import { once } from 'node:events'
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http'
import type { AddressInfo } from 'node:net'

export interface Registration {
  readonly subject?: string
  readonly references?: readonly { name: string; subject: string; version: number }[]
  readonly schemaType?: string
}

export interface RegistryServer {
  readonly url: string
  readonly requests: IncomingMessage[]
  /** Each answers one request, in place of the registry. */
  readonly faults: ((response: ServerResponse) => void)[]
  /** Gives the schema's id. Each subject has the one version 1. */
  add(schema: unknown, registration?: Registration): number
  close(): Promise<void>
}

/** The two routes of the Schema Registry's documented API that upsink calls, on loopback. */
export async function startRegistry(authorization?: string): Promise<RegistryServer> {
  const bodies = new Map<string, object>()
  const requests: IncomingMessage[] = []
  const faults: RegistryServer['faults'] = []
  let lastId = 0
  const server = createServer((request, response) => {
    const answer = (status: number, body: object) =>
      response.writeHead(status, { 'content-type': 'application/vnd.schemaregistry.v1+json' }).end(JSON.stringify(body))
    const path = new URL(request.url as string, 'http://registry').pathname
    const body = bodies.get(path)
    requests.push(request)
    if (faults.length > 0) faults.shift()?.(response)
    else if (request.headers.authorization !== authorization) answer(401, { error_code: 401, message: 'Unauthorized' })
    else if (body) answer(200, body)
    else if (path.startsWith('/schemas/ids/')) answer(404, { error_code: 40403, message: 'Schema not found' })
    else if (path.startsWith('/subjects/')) answer(404, { error_code: 40401, message: 'Subject not found' })
    else answer(404, { error_code: 404, message: 'HTTP 404 Not Found' })
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    requests,
    faults,
    add(schema, { subject, ...rest } = {}) {
      const id = ++lastId
      const body = { schema: JSON.stringify(schema), ...rest }
      bodies.set(`/schemas/ids/${id}`, body)
      if (subject)
        bodies.set(`/subjects/${encodeURIComponent(subject)}/versions/1`, { ...body, subject, version: 1, id })
      return id
    },
    async close() {
      server.closeAllConnections()
      await once(server.close(), 'close')
    },
  }
}
