import { createRequire } from 'node:module'
import { Command } from 'commander'
import { addCheckCommands } from './check-command.ts'
import { addInspectCommands } from './inspect-commands.ts'
import { addOperateCommands } from './operate-commands.ts'
import { addReplayCommands } from './replay-command.ts'
import { addRunCommand } from './run-command.ts'

export function createProgram(): Command {
  const { version } = createRequire(import.meta.url)('upsink/package.json') as { version: string }
  const program = new Command('upsink')
    .description('Turns Kafka changelogs into correct, current tables, and keeps other systems in step with them.')
    .version(version)
    .exitOverride()
  addRunCommand(program)
  addCheckCommands(program)
  addReplayCommands(program)
  addInspectCommands(program)
  addOperateCommands(program)
  return program
}
