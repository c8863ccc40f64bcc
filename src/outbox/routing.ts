import type { TableShape } from '../changelog/columns.ts'
import { keyPartEnd } from '../changelog/key.ts'
import type { NetChange } from '../changelog/net-changes.ts'
import { hashBytes, mixHash } from '../support/bytes.ts'
import { UpsinkError } from '../support/errors.ts'
import type { DestinationPlan } from './plan.ts'

/** Units of order are assigned to lanes in this many buckets, so that the assignment stays small. */
const BUCKETS = 256

/** Which lane takes a change, and where each lane writes. */
export interface Routes {
  readonly lanes: number
  /** Undefined for the whole key. */
  readonly unitOfOrder?: readonly string[] | undefined
  /** Each bucket's lane; empty where there is one lane. */
  readonly paths: readonly number[]
  /** Each lane's endpoint; empty where the destination has none. */
  readonly endpoints: readonly string[]
}

/** `hash` depends on the plan alone. `path-service` keeps all of the previous routes that it can. */
export function planRoutes(plan: DestinationPlan, previous: Routes | undefined): Routes {
  const all = plan.destination.endpoints?.toSorted() ?? []
  const placed =
    plan.placement === 'per-jvm' ? all.filter((one) => all.find((other) => hostOf(other) === hostOf(one)) === one) : all
  const lanes = plan.lanes ?? Math.max(1, placed.length)
  const kept = plan.routing === 'path-service' ? previous : undefined
  return {
    lanes,
    unitOfOrder: plan.unitOfOrder,
    paths: lanes === 1 ? [] : assign(BUCKETS, [...Array(lanes).keys()], kept?.paths ?? []),
    endpoints: placed.length === 0 ? [] : assign(lanes, placed, kept?.endpoints ?? []),
  }
}

function hostOf(endpoint: string): string {
  const url = endpoint.includes('://') ? endpoint : `any://${endpoint}`
  return URL.canParse(url) ? new URL(url).hostname : endpoint
}

/** Shares the slots out evenly, and moves only those whose owner is gone or has more than its share. */
function assign<T>(slots: number, owners: readonly T[], previous: readonly T[]): T[] {
  const share = Math.floor(slots / owners.length)
  let spare = slots % owners.length
  const loads = new Map(owners.map((owner) => [owner, 0]))
  const kept = Array.from({ length: slots }, (_, slot) => {
    const load = loads.get(previous[slot])
    if (load === undefined || load > share || (load === share && spare-- <= 0)) return undefined
    loads.set(previous[slot], load + 1)
    return previous[slot]
  })
  return kept.map((owner) => {
    if (owner !== undefined) return owner
    const [idlest, load] = [...loads].reduce((least, entry) => (entry[1] < least[1] ? entry : least))
    loads.set(idlest, load + 1)
    return idlest
  })
}

export function laneFinder({ unitOfOrder, paths }: Routes, table: TableShape): (change: NetChange) => number {
  const stranger = unitOfOrder?.find((column) => !table.key.includes(column))
  if (stranger !== undefined) {
    const cause = `its unit-of-order names ${JSON.stringify(stranger)}, and the key is ${JSON.stringify(table.key)}`
    throw new UpsinkError('DESTINATION', cause)
  }
  const isInUnit = table.key.map((column) => unitOfOrder?.includes(column) ?? true)
  return ({ bytes, view, keyStart, keyEnd }) => {
    let hash = 0
    for (let column = 0, start = keyStart; column < isInUnit.length; column++) {
      const end = keyPartEnd(bytes, start, keyEnd)
      if (isInUnit[column]) hash = mixHash(hash, hashBytes(view, start, end))
      start = end
    }
    return paths[(hash >>> 8) % BUCKETS] ?? 0
  }
}
