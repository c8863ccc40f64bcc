// Each command's module is loaded when it is called, so that a short replay does not pay for Kafka, zod or YAML.

import { createRequire } from 'node:module'
import { Command, InvalidArgumentError, Option } from 'commander'
import { STRATEGY_NAMES } from '../../strategies/index.ts'

const DEFAULT_CONFIG = 'upsink.yaml'

function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value]
}

function nameList(text: string): string[] {
  const names = text.split(',').map((name) => name.trim())
  if (names.includes('') || new Set(names).size < names.length)
    throw new InvalidArgumentError('Expected different names, with commas between.')
  return names
}

function matchSetting(text: string): string | string[] {
  return text === 'row' || text === 'key' ? text : nameList(text)
}

function examples(...lines: string[]): string {
  return `\nExamples:\n${lines.map((line) => `  upsink ${line}`).join('\n')}`
}

export function createProgram(): Command {
  const { version } = createRequire(import.meta.url)('upsink/package.json') as { version: string }
  const program = new Command('upsink')
    .description('Turns Kafka changelogs into correct, current tables, and keeps other systems in step with them.')
    .version(version)
    .exitOverride()
  const configured = (usage: string, description: string): Command =>
    program.command(usage).description(description).option('-c, --config <file>', 'the config', DEFAULT_CONFIG)

  configured('run', 'run the sinks of a config')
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

  configured('check', 'list every problem of a config').action(async (options) =>
    (await import('./check.ts')).check(options),
  )

  const ofConfig = (option: Option): Option => option.conflicts('config')
  program
    .command('replay <file...>')
    .description('materialize files of messages, or dumps of topics; - is standard input')
    .addOption(ofConfig(new Option('--format <format>', 'how the messages are written').default('changelog-json')))
    .addOption(ofConfig(new Option('--key <columns>', 'by default the key that the messages name').argParser(nameList)))
    .addOption(ofConfig(new Option('--match <row|key|columns>', 'which rows are the same row').argParser(matchSetting)))
    .addOption(ofConfig(new Option('--tables <names>', 'the source tables to keep').argParser(nameList)))
    .addOption(
      ofConfig(new Option('--types <column=type,...>', 'types that the messages lack; repeatable').argParser(collect)),
    )
    .addOption(
      ofConfig(new Option('--key-column <name>', "the column that a message's key holds, if it is a plain value")),
    )
    .addOption(new Option('--strategy <name>', 'ADAPTIVE unless the config says').choices(STRATEGY_NAMES))
    .addOption(new Option('--emit <what>', 'what to print').choices(['table', 'changes', 'none']).default('table'))
    .option('--state <dir>', 'keep the state here, and go on from it')
    .option('--memory <size>', 'the memory budget; 512MiB unless the config says')
    .addOption(new Option('--on-error <what>', 'stop unless the config says').choices(['stop', 'dead-letter']))
    .option('--skip <position>', 'keep the bad message at this position as a dead letter; repeatable', collect)
    .option('--rebuild [name]', 'drop the state in --state first')
    .option('-c, --config <file>', "take a sink's settings from this config; its destinations are left alone")
    .option('--sink <name>', 'that sink, if the config has several')
    .addHelpText(
      'after',
      examples(
        'replay orders.jsonl --key id',
        'replay dump.jsonl --format debezium-json --emit changes',
        'replay dump.jsonl -c upsink.yaml --sink orders',
      ),
    )
    .action(async (paths, options) => (await import('./replay.ts')).replay(paths, options))

  const operate = () => import('./operate.ts')
  configured('dead-letters [sink]', "print a sink's dead letters as JSON lines")
    .option('--state <dir>', "those of a replay's state instead")
    .option('--values', 'print only each message, as replay reads them')
    .option('--clear', 'remove those that were printed')
    .addHelpText('after', examples('dead-letters orders', 'dead-letters orders --values > mend-me.jsonl'))
    .action(async (sink, options) => (await import('./dead-letters.ts')).deadLetters(sink, options))
  configured(
    'skip <sink> <position>',
    'have a running service keep the message that a sink stopped at as a dead letter',
  ).action(async (sink, position, options) => (await operate()).skip(sink, position, options))
  for (const verb of ['pause', 'resume'] as const) {
    configured(`${verb} <sink> [destination]`, `${verb} a sink's source, or its forwarding to one destination`).action(
      async (sink, destination, options) => (await operate()).pauseOrResume(verb, sink, destination, options),
    )
  }
  configured(
    'verify [sink] [destination]',
    'list the rows in which destinations differ from the table; exits 1 if any do',
  ).action(async (sink, destination, options) => (await operate()).verify(sink, destination, options))
  configured('resync <sink> [destination]', 'make destinations equal to the table again').action(
    async (sink, destination, options) => (await operate()).resync(sink, destination, options),
  )
  return program
}
