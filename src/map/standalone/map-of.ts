import { HttpError } from '../../server/responses.ts'
import type { Request } from '../../server/route.ts'
import type { ServedMap } from '../../service/standalone-maps.ts'
import type { StandaloneMap } from './standalone-map.ts'

export function mapsOf({ service }: Request): ReadonlyMap<string, ServedMap> {
  return (service as unknown as { maps: ReadonlyMap<string, ServedMap> }).maps
}

export function mapOf(request: Request): ServedMap {
  const [name] = request.parts
  const map = mapsOf(request).get(name)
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
