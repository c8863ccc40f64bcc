import type { Command } from 'commander'
import { collect, examples, operating, tableOption } from './declare.ts'

const operate = (): Promise<typeof import('./operate.ts')> => import('./operate.ts')

/** The commands that steer a sink, or mend it. */
export function addOperateCommands(program: Command): void {
  operating(program, 'skip <sink> <position>', 'keep the message that a running sink stopped at as a dead letter')
    .addHelpText('after', examples('skip orders shop.orders:0:17'))
    .action(async (sink, position, options) => (await operate()).skip(sink, position, options))

  for (const verb of ['pause', 'resume'] as const) {
    operating(program, `${verb} <sink> [destination]`, `${verb} a sink's source, or its forwarding to one destination`)
      .addHelpText('after', examples(`${verb} orders`, `${verb} orders warehouse`))
      .action(async (sink, destination, options) => (await operate()).pauseOrResume(verb, sink, destination, options))
  }

  operating(program, 'verify [sink] [destination]', 'list the rows in which destinations differ; exits 1 if any do')
    .addOption(tableOption())
    .addHelpText('after', examples('verify', 'verify orders warehouse > differences.jsonl'))
    .action(async (sink, destination, options) => (await operate()).verify(sink, destination, options))

  operating(program, 'resync <sink> [destination]', 'make destinations equal to the table again')
    .addHelpText('after', examples('resync orders', 'resync orders warehouse'))
    .action(async (sink, destination, options) => (await operate()).resync(sink, destination, options))

  operating(program, 'reset <sink>', "drop a stopped service's table, to be rebuilt from a point in its source")
    .requiredOption(
      '--to <point>',
      'start, an ISO time, an offset for all partitions, or TOPIC:PARTITION:OFFSET, which is repeatable; ' +
        'the table and the destinations lose the rows from before it',
      collect,
    )
    .option('--accept-cut-source', 'go ahead although retention has removed messages after the point')
    .option('--dry-run', 'print the offsets, and change nothing')
    .addHelpText(
      'after',
      examples(
        'reset orders --to start',
        'reset orders --to 2026-05-01T14:05Z --dry-run',
        'reset orders --to shop.orders:0:1700 --to shop.orders:1:950',
      ),
    )
    .action(async (sink, options) => (await import('./reset.ts')).reset(sink, options))

  operating(program, 'backup <sink> <file>', "save a sink's state as of one commit, also while it runs")
    .addHelpText('after', examples('backup orders orders.backup'))
    .action(async (sink, file, options) => (await import('./backup.ts')).backup(sink, file, options))

  operating(program, 'restore <sink> <file>', "replace a stopped service's table by a backup")
    .addHelpText('after', examples('restore orders orders.backup'))
    .action(async (sink, file, options) => (await import('./backup.ts')).restore(sink, file, options))

  operating(program, 'rewrite-segments <sink>', "check a sink's segments, and replace damaged ones from its state")
    .addHelpText('after', examples('rewrite-segments orders'))
    .action(async (sink, options) => (await operate()).rewriteSegments(sink, options))
}
