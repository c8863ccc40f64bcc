import { storeOf } from '../../connectors/destinations-of-maps.ts'
import { destinationsOf } from '../../connectors/destinations-settings.ts'
import { missingLibrary } from '../../connectors/hazelcast/library.ts'
import { loadConfigFile } from '../config/config-file.ts'
import type { ParsedConfig, Problem } from '../config/schema.ts'
import { checkCoordination } from '../coordination/findings.ts'
import { RESTORES_SEMAPHORE, storeLockName } from '../coordination/names.ts'
import { isLockShared } from '../coordination/placement.ts'
import { mapNeeds, mapsOf } from '../map/config/needs.ts'
import { limitWarning } from '../map/store/settings.ts'
import { print } from './output.ts'

/** What stands in the way of a start is an error. What is only unwise, or out of reach just now, is a warning. */
export async function check({ config: path }: { config: string }): Promise<void> {
  const config = await loadConfigFile(path, process.env, { needs })
  const shared = mapsOf(config).filter(({ map }) => map.engine === 'hazelcast')
  const stored = shared.filter(({ map, isFed }) => !isFed && storeOf(map)).map(({ name }) => name)
  const { reports, warnings } = await checkCoordination(config.coordination, {
    locks: stored.map(storeLockName),
    semaphores: config.cluster.enabled ? [RESTORES_SEMAPHORE] : [],
  })
  for (const name of stored.filter((map) => !isLockShared(config.coordination, storeLockName(map)))) {
    warnings.push(
      `Without coordination.etcd, a Hazelcast lock elects the process that runs the store of the map ${name}. ` +
        'That lock has no fence, and each half of a split cluster grants it.',
    )
  }
  warnings.push(...mapsOf(config).flatMap(({ name, map }) => limitWarning(name, map) ?? []))
  if (shared.length > 0) {
    const names = shared.map(({ name }) => name).join(', ')
    reports.push(`The members must run with what "upsink hazelcast-config" writes, for the options of: ${names}.`)
  }
  const listed = Object.entries({ Sinks: config.sinks, Maps: config.maps })
    .filter(([, named]) => Object.keys(named).length > 0)
    .map(([label, named]) => ` ${label}: ${Object.keys(named).join(', ')}.`)
  const lines = [`${path} is valid.${listed.join('')}`, ...reports, ...warnings.map((warning) => `Warning: ${warning}`)]
  await print(`${lines.join('\n')}\n`)
}

async function needs(config: ParsedConfig): Promise<Problem[]> {
  const users = [
    ...Object.keys(config.sinks)
      .flatMap((sink) => destinationsOf(config, sink))
      .filter(({ options }) => options.type === 'hazelcast'),
    ...mapsOf(config).filter(({ map }) => map.engine === 'hazelcast'),
  ]
  const message = users.length > 0 && missingLibrary()
  return [...(await mapNeeds(config)), ...(message ? [{ path: users[0].path, message }] : [])]
}
