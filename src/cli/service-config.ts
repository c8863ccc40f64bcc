import { dirname } from 'node:path'
import { loadConfigFile } from '../config/config-file.ts'
import type { ParsedConfig } from '../config/schema.ts'
import { type ServerSettings, serverSchema } from '../server/config.ts'
import { UpsinkError } from '../support/errors.ts'

export type ServiceConfig = ParsedConfig & { server: ServerSettings }

/** The config as the CLI runs it: always with a server, and with its paths relative to its own folder. */
export async function loadServiceConfig(path: string): Promise<ServiceConfig> {
  const config = await loadConfigFile(path)
  // Otherwise a start from another folder would find no state.
  process.chdir(dirname(path))
  return { ...config, server: config.server ?? serverSchema.parse({}) }
}

export function requireSink({ sinks, maps }: ParsedConfig, name: string): void {
  if (Object.hasOwn(sinks, name)) return
  if (Object.hasOwn(maps, name)) throw new UpsinkError('CONFIG', `${name} is a standalone map, and this is for sinks.`)
  throw new UpsinkError(
    'CONFIG',
    `There is no sink ${name}; the config has ${Object.keys({ ...sinks, ...maps }).join(', ')}.`,
  )
}
