import { type Command, Option } from 'commander'
import { STRATEGY_NAMES } from '../../strategies/index.ts'
import { collect, examples, matchSetting, nameList } from './declare.ts'

export function addReplayCommands(program: Command): void {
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
}
