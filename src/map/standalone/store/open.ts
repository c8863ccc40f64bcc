import type { Logger } from 'pino'
import { isPostgresStore, postgresStoreSchema } from '../../../../connectors/postgres/config.ts'
import type { MapStoreConfig } from '../../config/map-store.ts'
import { loadExtension } from '../../extensions.ts'
import type { StoreBackend } from './backend.ts'
import { ModuleBackend } from './module-backend.ts'

export interface StoreContext {
  readonly map: string
  /** What a module's path is relative to. */
  readonly baseDir: string
  readonly log: Logger
  /** Of the lock that elected this process. Postgres notes it as the store opens, and checks it with each write. */
  readonly fence?: bigint | undefined
}

/** The store of a map that stands alone, on either engine. */
export async function openMapStore(config: MapStoreConfig, context: StoreContext): Promise<StoreBackend> {
  if (!isPostgresStore(config)) return openModuleStore(config, { ...context, isFed: false })
  const { PostgresStore } = await import('../../../../connectors/postgres/map-store.ts')
  return PostgresStore.open(postgresStoreSchema.parse(config.properties), context)
}

export async function openModuleStore(
  { 'class-name': extension, properties }: MapStoreConfig,
  { map, baseDir, isFed }: { map: string; baseDir: string; isFed: boolean },
): Promise<StoreBackend> {
  return ModuleBackend.open(await loadExtension(extension, baseDir, properties, map), { map, isFed, properties })
}
