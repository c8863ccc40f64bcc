import { dirname } from 'node:path'
import { loadConfigFile } from '../config/config-file.ts'
import type { ParsedConfig } from '../config/schema.ts'
import { type ServerSettings, serverSchema } from '../server/config.ts'
import { UpsinkError } from '../support/errors.ts'

export type ServiceConfig = ParsedConfig & { server: ServerSettings }

/** The config as the CLI runs it: always with a server, and with its paths relative to its own folder. It must have the sink. */
export async function loadServiceConfig(path: string, sink?: string): Promise<ServiceConfig> {
  const config = await loadConfigFile(path)
  const names = Object.keys(config.sinks)
  if (sink !== undefined && !names.includes(sink))
    throw new UpsinkError('CONFIG', `There is no sink ${sink}; the config has ${names.join(', ')}.`)
  // Otherwise a start from another folder would find no state.
  process.chdir(dirname(path))
  return { ...config, server: config.server ?? serverSchema.parse({}) }
}
