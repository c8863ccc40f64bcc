import type { Command } from 'commander'
import { collect, configured, examples } from './declare.ts'

export function addRunCommand(program: Command): void {
  configured(program, 'run', 'run the sinks of a config')
    .option('--exit-when-caught-up', 'end once all that the topics hold now is in every destination')
    .option(
      '--rebuild <sink>',
      "drop a sink's state, read its source again and level its destinations; repeatable",
      collect,
    )
    .option('--accept-cut-source', 'rebuild although retention has removed the start of the source')
    .option('--skip <position>', 'keep the bad message at this position as a dead letter; repeatable', collect)
    .addHelpText('after', examples('run -c upsink.yaml', 'run --rebuild orders', 'run --skip shop.orders:0:17'))
    .action(async (options) => (await import('./run.ts')).run(options))
}
