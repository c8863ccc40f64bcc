import type { Command } from 'commander'
import { configured, examples } from './declare.ts'

export function addOperateCommands(program: Command): void {
  const operate = () => import('./operate.ts')
  configured(program, 'dead-letters [sink]', "print a sink's dead letters as JSON lines")
    .option('--state <dir>', "those of a replay's state instead")
    .option('--values', 'print only each message, as replay reads them')
    .option('--clear', 'remove those that were printed')
    .addHelpText('after', examples('dead-letters orders', 'dead-letters orders --values > mend-me.jsonl'))
    .action(async (sink, options) => (await import('./dead-letters.ts')).deadLetters(sink, options))
  configured(
    program,
    'skip <sink> <position>',
    'have a running service keep the message that a sink stopped at as a dead letter',
  ).action(async (sink, position, options) => (await operate()).skip(sink, position, options))
  for (const verb of ['pause', 'resume'] as const) {
    configured(
      program,
      `${verb} <sink> [destination]`,
      `${verb} a sink's source, or its forwarding to one destination`,
    ).action(async (sink, destination, options) => (await operate()).pauseOrResume(verb, sink, destination, options))
  }
  configured(
    program,
    'verify [sink] [destination]',
    'list the rows in which destinations differ from the table; exits 1 if any do',
  ).action(async (sink, destination, options) => (await operate()).verify(sink, destination, options))
  configured(program, 'resync <sink> [destination]', 'make destinations equal to the table again').action(
    async (sink, destination, options) => (await operate()).resync(sink, destination, options),
  )
}
