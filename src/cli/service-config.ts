import { dirname } from 'node:path'
import { loadConfigFile } from '../config/config-file.ts'
import type { ParsedConfig } from '../config/schema.ts'
import { type ServerSettings, serverSchema } from '../server/config.ts'

/** The config as the CLI runs it: always with a server, and with its paths relative to its own folder. */
export async function loadServiceConfig(path: string): Promise<ParsedConfig & { server: ServerSettings }> {
  const config = await loadConfigFile(path)
  // Otherwise a start from another folder would find no state.
  process.chdir(dirname(path))
  return { ...config, server: { ...serverSchema.parse({}), ...config.server } }
}
