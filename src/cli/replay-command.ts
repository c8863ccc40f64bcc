import { type Command, Option } from 'commander'
import { STRATEGY_NAMES } from '../../strategies/index.ts'
import { collect, DEFAULT_CONFIG, examples, matchSetting, nameList } from './declare.ts'
import { messageCount, unlessConfigured, withKafkaOptions } from './replay-options.ts'

export function addReplayCommands(program: Command): void {
  addInit(program)
  addReplay(program)
  addRecord(program)
}

function addInit(program: Command): void {
  const init = program
    .command('init [file...]')
    .description('sample a topic, or files of its messages, and write a config for it')
    .option('--topic <names>', 'sample these topics, without touching any consumer group', nameList)
    .option('-c, --config <file>', "take the connection from this config's kafka, for TLS or SASL")
  withKafkaOptions(init)
    .option('--format <format>', 'by default the one that the messages seem to be in')
    .option('--key <columns>', 'by default the key that the messages name, or a guess', nameList)
    .option('--sample <messages>', 'how many to look at', messageCount, 10_000)
    .option('-o, --output <file>', 'where to write the config; - is standard output', DEFAULT_CONFIG)
    .option('--force', 'replace that file if it is there')
    .addHelpText(
      'after',
      examples('init --topic shop.public.orders --brokers localhost:9092', 'init dump.jsonl --output -'),
    )
    .action(async (paths, options) => (await import('./init.ts')).init(paths, options))
}

function addRecord(program: Command): void {
  const record = program
    .command('record [topic...]')
    .description('save topics, or a range of them, for replay and for tests; it touches no consumer group')
    .option('-o, --output <file>', 'gzip if it ends in .gz; by default standard output')
    .option('--force', 'replace that file if it is there')
    .option('-c, --config <file>', "take the connection, the registry and a sink's topics from this config")
    .option('--sink <name>', 'that sink, if the config has several')
  withKafkaOptions(record)
    .option('--limit <messages>', 'stop after this many', messageCount)
    .option('--no-schemas', 'ask no registry, even for messages that look like Avro')
    .addHelpText(
      'after',
      examples(
        'record shop.public.orders -o orders.jsonl',
        'record -c upsink.yaml --sink orders --from 2030-01-31T12:00Z --until 2030-01-31T13:00Z -o noon.jsonl.gz',
      ),
    )
    .action(async (topics, options) => (await import('./record.ts')).record(topics, options))
}

function addReplay(program: Command): void {
  const replay = program
    .command('replay [file...]')
    .description('materialize recordings, dumps, files of messages or a live topic; - is standard input')
    .addOption(
      unlessConfigured(new Option('--format <format>', 'how the messages are written').default('changelog-json')),
    )
    .addOption(
      unlessConfigured(new Option('--key <columns>', 'by default the key that the messages name').argParser(nameList)),
    )
    .addOption(
      unlessConfigured(new Option('--match <row|key|columns>', 'which rows are the same row').argParser(matchSetting)),
    )
    .addOption(unlessConfigured(new Option('--tables <names>', 'the source tables to keep').argParser(nameList)))
    .addOption(
      unlessConfigured(
        new Option('--types <column=type,...>', 'types that the messages lack; repeatable').argParser(collect),
      ),
    )
    .addOption(
      unlessConfigured(
        new Option('--key-column <name>', "the column that a message's key holds, if it is a plain value"),
      ),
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
    .option('--topic <names>', 'read these topics up to their present end, without touching any group', nameList)
    .addOption(new Option('--live', "the same for the topics of the config's sink").conflicts('topic'))
  withKafkaOptions(replay)
    .addHelpText(
      'after',
      examples(
        'replay orders.jsonl --key id',
        'replay dump.jsonl --format debezium-json --emit changes',
        'replay dump.jsonl -c upsink.yaml --sink orders',
        'replay --topic shop.public.orders --format debezium-json --until 2030-01-31T12:00Z',
      ),
    )
    .action(async (paths, options) => (await import('./replay.ts')).replay(paths, options))
}
