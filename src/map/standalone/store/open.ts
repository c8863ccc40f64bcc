import { isPostgresStore, postgresStoreSchema } from '../../../../connectors/postgres/config.ts'
import type { MapStoreConfig } from '../../config/map-store.ts'
import { loadExtension } from '../../extensions.ts'
import type { StoreBackend } from './backend.ts'
import { type StoreLender, sharedStore } from './destination.ts'
import { ModuleBackend } from './module-backend.ts'

export interface StoreContext {
  readonly map: string
  /** What a module's path is relative to. */
  readonly baseDir: string
  /** Of the lock that elected this process. Postgres notes it as the store opens, and checks it with each write. */
  readonly fence?: bigint | undefined
}

/** The store of a map that stands alone, on either engine. */
export async function openMapStore(config: MapStoreConfig, context: StoreContext): Promise<StoreBackend> {
  if (!isPostgresStore(config)) return (await loadModule(config, context, 'standalone')).start()
  const { PostgresStore } = await import('../../../../connectors/postgres/map-store.ts')
  return PostgresStore.open(postgresStoreSchema.parse(config.properties), context)
}

/** The module that stores a sink's changes. It is started only once there is a connection to it. */
export async function lendSinkStore(config: MapStoreConfig, context: StoreContext): Promise<StoreLender> {
  const backend = await loadModule(config, context, 'fed')
  return sharedStore(() => backend.start())
}

async function loadModule(
  config: MapStoreConfig,
  { map, baseDir }: StoreContext,
  kind: 'fed' | 'standalone',
): Promise<ModuleBackend> {
  const { 'class-name': extension, properties } = config
  return new ModuleBackend(await loadExtension(extension, baseDir, properties, map), { map, kind, properties })
}
