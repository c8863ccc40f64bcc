import type { Command } from 'commander'
import { configured, examples } from './declare.ts'

export function addCheckCommands(program: Command): void {
  configured(program, 'check', 'list every problem of a config')
    .addHelpText('after', examples('check', 'check -c production.yaml'))
    .action(async (options) => (await import('./check.ts')).check(options))
}
