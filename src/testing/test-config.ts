import { loadConfigFile } from '../config/config-file.ts'
import { OFFLINE_VIEW, offline } from '../config/offline-view.ts'
import { type Config, checkConfig, describeProblem, type ParsedConfig } from '../config/schema.ts'
import { UpsinkError } from '../support/errors.ts'
import { pathOf } from './recordings.ts'

/** The path of a config file, or a config as `start` takes it, which may leave out `kafka`. */
export type TestConfig = string | URL | Config

export async function loadTestConfig(given: TestConfig, variables: NodeJS.ProcessEnv = {}): Promise<ParsedConfig> {
  if (typeof given === 'string' || given instanceof URL)
    return loadConfigFile(pathOf(given), { ...process.env, ...variables }, OFFLINE_VIEW)
  const result = checkConfig(offline(given))
  if ('problems' in result) throw new UpsinkError('CONFIG', result.problems.map(describeProblem).join('\n'))
  return result.config
}

/** The one that is wanted, which may go unnamed if there is no other. */
export function chooseName(kind: string, names: readonly string[], wanted: string | undefined): string {
  const name = wanted ?? (names.length === 1 ? names[0] : undefined)
  if (name !== undefined && names.includes(name)) return name
  const cause = wanted === undefined ? `Name a ${kind}` : `There is no ${kind} ${wanted}`
  throw new UpsinkError('CONFIG', `${cause}; the test has ${names.join(', ') || 'none'}.`)
}
