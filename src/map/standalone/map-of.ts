import { HttpError } from '../../server/responses.ts'
import type { Request } from '../../server/route.ts'
import type { ServedMap } from '../../service/standalone-maps.ts'
import type { StandaloneMap } from './standalone-map.ts'

export function mapOf({ service, parts: [name] }: Request): ServedMap {
  const map = service.maps.get(name)
  if (!map) throw new HttpError(404, `There is no map ${name}.`)
  return map
}

/** For what only a map in this process has. */
export function embeddedMapOf(request: Request): StandaloneMap {
  const map = mapOf(request)
  if (!('receiver' in map))
    throw new HttpError(400, `This needs a map on the embedded engine, and ${map.name} is on Hazelcast.`)
  return map as StandaloneMap
}
