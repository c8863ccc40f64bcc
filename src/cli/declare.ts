// What the files that declare commands share. They are all loaded at each start, so each loads its command's work only
// when that is called: a short replay must not pay for Kafka, zod or YAML.

import { type Command, InvalidArgumentError, Option } from 'commander'

export const DEFAULT_CONFIG = 'upsink.yaml'

/** A command that works on a config. */
export function configured(program: Command, usage: string, description: string): Command {
  return program.command(usage).description(description).option('-c, --config <file>', 'the config', DEFAULT_CONFIG)
}

/** For `addHelpText('after', ...)`. Every command has some. */
export function examples(...lines: string[]): string {
  return `\nExamples:\n${lines.map((line) => `  upsink ${line}`).join('\n')}`
}

/** Parses an option that may be repeated. */
export function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value]
}

export function nameList(text: string): string[] {
  const names = text.split(',').map((name) => name.trim())
  if (names.includes('') || new Set(names).size < names.length)
    throw new InvalidArgumentError('Expected different names, with commas between.')
  return names
}

export function matchSetting(text: string): string | string[] {
  return text === 'row' || text === 'key' ? text : nameList(text)
}

export function wholeNumber(text: string): number {
  if (/^\d+$/.test(text) && Number.isSafeInteger(Number(text))) return Number(text)
  throw new InvalidArgumentError('Expected a whole number.')
}

/** A command that prints for people, or for scripts. */
export function operating(program: Command, usage: string, description: string): Command {
  return configured(program, usage, description).option('--json', 'print JSON, for scripts')
}

/** For a command whose output is JSON lines unless it goes to a terminal. */
export function tableOption(): Option {
  return new Option('--table', 'print a table even if the output is no terminal').conflicts('json')
}
