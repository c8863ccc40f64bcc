import { dirname } from 'node:path'
import { type ConfigView, loadConfigFile } from '../config/config-file.ts'
import { withStandIns } from '../config/offline-view.ts'
import type { ParsedConfig } from '../config/schema.ts'
import { type ServerSettings, serverSchema } from '../server/config.ts'
import { UpsinkError } from '../support/errors.ts'

export type ServiceConfig = ParsedConfig & { server: ServerSettings }

/** The config as the CLI runs it: always with a server, and with its paths relative to its own folder. */
export async function loadServiceConfig(path: string, view?: ConfigView): Promise<ServiceConfig> {
  const config = await loadConfigFile(path, process.env, view)
  // Otherwise a start from another folder would find no state.
  process.chdir(dirname(path))
  return { ...config, server: config.server ?? serverSchema.parse({}) }
}

export interface CallerConfig extends ServiceConfig {
  /** Why the config serves only to call a running service, if it does. */
  readonly lack?: unknown
}

const CALLER_VIEW: ConfigView = { of: withStandIns, uses: ([section]) => section === 'server' || section === 'state' }

/** Whoever only asks a running service needs none of the secrets of what that connects to. */
export function loadCallerConfig(path: string): Promise<CallerConfig> {
  return loadServiceConfig(path).catch((lack: unknown) =>
    loadServiceConfig(path, CALLER_VIEW).then(
      (config) => ({ ...config, lack }),
      () => Promise.reject(lack),
    ),
  )
}

export function requireSink({ sinks, maps }: ParsedConfig, name: string): void {
  if (Object.hasOwn(sinks, name)) return
  if (Object.hasOwn(maps, name)) throw new UpsinkError('CONFIG', `${name} is a standalone map, and this is for sinks.`)
  throw new UpsinkError(
    'CONFIG',
    `There is no sink ${name}; the config has ${Object.keys({ ...sinks, ...maps }).join(', ')}.`,
  )
}
