import { parseValue, stringifyValue } from '../changelog/values.ts'
import type { MemoryBudget } from '../state/memory-budget.ts'
import { messageOf, UpsinkError } from '../support/errors.ts'
import type { MapConfig } from './config/schema.ts'
import { type Extension, loadExtension, loadFunction } from './extensions.ts'
import { ENTRY_EVENT_TYPES, type EntryListener, type PartitionLostListener } from './map.ts'
import type { Extractor } from './query/attribute.ts'
import type { EvictionComparator } from './store/settings.ts'
import type { Surroundings, UserCode } from './user-code.ts'

/** Where a map runs. */
export interface MapEnvironment extends Surroundings {
  readonly name: string
  /** The config file's folder, which modules' paths are relative to. */
  readonly baseDir: string
  readonly budget?: MemoryBudget | undefined
}

/** The users' code that a map's config names, but for its map store and replication. */
export interface MapExtensions {
  readonly comparator: EvictionComparator | undefined
  readonly extractors: ReadonlyMap<string, Extractor>
  readonly entryListeners: readonly {
    readonly listener: EntryListener<unknown, unknown>
    readonly includeValue: boolean
    readonly local: boolean
  }[]
  readonly partitionLostListeners: readonly PartitionLostListener[]
}

export type Loader<Loaded> = (extension: Extension, baseDir: string) => Promise<Loaded>

export const loadComparator: Loader<EvictionComparator> = (...where) => loadFunction(...where, 'compare')
export const loadExtractor: Loader<Extractor> = (...where) => loadFunction(...where, 'extract')
export const loadPartitionLostListener: Loader<PartitionLostListener> = (...where) =>
  loadFunction(...where, 'partitionLost')

export const loadEntryListener: Loader<EntryListener<unknown, unknown>> = async (...where) => {
  const listener = await loadExtension(...where)
  checkEntryListener(listener)
  return listener
}

export function checkEntryListener(listener: unknown): void {
  const methods = [...ENTRY_EVENT_TYPES, 'cleared', 'evictedAll']
  const hasMethod = (name: string): boolean => typeof (listener as Record<string, unknown>)?.[name] === 'function'
  if (typeof listener === 'function' || methods.some(hasMethod)) return
  throw new UpsinkError('CONFIG', `an entry listener is a function, or has one of the methods ${methods.join(', ')}`)
}

export async function loadMapExtensions(config: MapConfig, baseDir: string): Promise<MapExtensions> {
  const load = <Loaded>(option: string, loader: Loader<Loaded>, extension: Extension): Promise<Loaded> =>
    loader(extension, baseDir).catch((cause: unknown) => {
      throw new UpsinkError('CONFIG', `${option}: ${messageOf(cause)}`, { cause })
    })
  // On Hazelcast the members evict, by a Java class.
  const comparator = config.engine === 'embedded' ? config['map-eviction-policy-class-name'] : undefined
  const extractors = new Map<string, Extractor>()
  for (const [name, { extractor }] of Object.entries(config.attributes)) {
    extractors.set(name, await load(`attributes.${name}`, loadExtractor, extractor))
  }
  return {
    comparator: comparator ? await load('map-eviction-policy-class-name', loadComparator, comparator) : undefined,
    extractors,
    entryListeners: await Promise.all(
      config['entry-listeners'].map(async (given) => ({
        listener: await load('entry-listeners', loadEntryListener, given['class-name']),
        includeValue: given['include-value'],
        local: given.local,
      })),
    ),
    partitionLostListeners: await Promise.all(
      config['partition-lost-listeners'].map((given) =>
        load('partition-lost-listeners', loadPartitionLostListener, given),
      ),
    ),
  }
}

/** One that throws, or gives what has no JSON, is logged and gives null. */
export function guardedExtractors({ extractors }: MapExtensions, userCode: UserCode): Map<string, Extractor> {
  return new Map(
    [...extractors].map(([name, extractor]) => {
      const extract: Extractor = (value, key) => parseValue(Buffer.from(stringifyValue(extractor(value, key))))
      return [name, userCode.guard(`the extractor ${name}`, extract)]
    }),
  )
}
