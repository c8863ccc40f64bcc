import { loadConfigFile } from '../config/config-file.ts'
import { print } from './output.ts'

export async function check({ config: path }: { config: string }): Promise<void> {
  const { sinks } = await loadConfigFile(path)
  await print(`${path} is valid. Sinks: ${Object.keys(sinks).join(', ')}.\n`)
}
