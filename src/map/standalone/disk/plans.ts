import { planOf, TRANSACTION } from '../../../../connectors/destinations.ts'
import type { ForwardingRoot } from '../../../../connectors/destinations-config.ts'
import { type MapOutlets, storeDestination, wanDestinations } from '../../../../connectors/destinations-of-maps.ts'
import type { CommitStamp } from '../../../outbox/destination.ts'
import type { DestinationPlan } from '../../../outbox/plan.ts'
import type { ChangeView } from '../../../outbox/view.ts'
import type { MapStoreConfig } from '../../config/map-store.ts'
import { unwrap, wrap } from '../envelope.ts'
import { SOME_ROW, type StoreWriter } from '../store/backend.ts'
import { createStoreDestination } from '../store/destination.ts'
import type { Sieve } from '../wan/filters.ts'
import { vetCopy } from '../wan/forgotten.ts'
import type { MapDisk } from './map-disk.ts'
import type { ChangeHead } from './records.ts'

const SHARED = { redirects: new Map(), onError: 'stop' } as const

const storeView: ChangeView = ({ row }) => {
  const { head, value } = unwrap<ChangeHead>(row as Buffer)
  return head.isBehind ? { previous: SOME_ROW, row: value } : undefined
}

/** Write-behind keeps no marks and is never filled: the store holds more than the map, and outlives its disk. */
export function storePlan(root: ForwardingRoot, config: MapStoreConfig, store: StoreWriter): DestinationPlan {
  const destination = createStoreDestination({ borrow: async () => store, giveBack: async () => undefined })
  const connector = { destination, view: storeView, target: 'map-store', address: '', batch: TRANSACTION }
  return { ...planOf(root, storeDestination(config), connector, SHARED), isNeverFilled: true }
}

function wanView(republishes: boolean, sieve: Sieve): ChangeView {
  return ({ key, row }, _commit, table) => {
    const { head, value } = unwrap<ChangeHead>(row as Buffer)
    const isForTarget = head.audience === 'all' || (head.audience === 'republishing' && republishes)
    if (!head.version || !isForTarget || !sieve(table, key, value)) return undefined
    return { previous: undefined, row: wrap(head.version, value) }
  }
}

export async function wanPlans(
  root: ForwardingRoot,
  config: MapOutlets,
  map: string,
  disk: MapDisk,
): Promise<DestinationPlan[]> {
  const { sender } = disk
  const plans: DestinationPlan[] = []
  for (const settings of wanDestinations(config, root['wan-replication'])) {
    const { reference, target } = settings.options
    const { wanConnector } = await import('../../../../connectors/upsink/connector.ts')
    const view = (sieve: Sieve): ChangeView => wanView(reference['republishing-enabled'], sieve)
    const connector = await wanConnector(reference, target, { map, sender, baseDir: root.baseDir ?? '.', view })
    // What the target has beyond this map's entries was evicted here, and is not to be deleted there.
    const destination = { ...connector.destination, rows: undefined }
    const vetMark = ({ timeMs }: CommitStamp): void => vetCopy(disk, target.url, timeMs)
    plans.push({ ...planOf(root, settings, { ...connector, destination }, SHARED), vetMark })
  }
  return plans
}
