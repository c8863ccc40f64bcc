import { type Command, Option } from 'commander'
import { collect, examples, operating, tableOption, wholeNumber } from './declare.ts'

const AS_OF = 'as it was at this ISO time; needs segments'

/** The commands that read. */
export function addInspectCommands(program: Command): void {
  operating(program, 'status [sink]', 'show the lag, counters and destinations of each sink')
    .addHelpText('after', examples('status', 'status orders --json'))
    .action(async (sink, options) => (await import('./status.ts')).status(sink, options))

  operating(
    program,
    'get <sink> <key...>',
    'print the row with this value in each key column; exits 1 if there is none',
  )
    .option('--as-of <time>', AS_OF)
    .addHelpText(
      'after',
      examples('get orders 42', 'get stock Porto kettle --json', 'get orders 42 --as-of 2026-05-01T14:05Z'),
    )
    .action(async (sink, key, options) => (await import('./query.ts')).get(sink, key, options))

  const ofDiff = (flags: string, description: string): Option =>
    new Option(flags, description).conflicts(['asOf', 'where'])
  operating(program, 'query <sink>', 'print rows in key order, or what changed between two times')
    .option('--from <value>', 'the first key; repeat it for further key columns', collect)
    .option('--to <value>', 'the last key; repeat it for further key columns', collect)
    .option('--where <filter>', 'only the rows that pass this filter')
    .option('--limit <count>', 'at most this many', wholeNumber)
    .option('--as-of <time>', AS_OF)
    .addOption(ofDiff('--since <time>', 'print the keys whose rows have changed since this ISO time; needs segments'))
    .addOption(ofDiff('--until <time>', 'with --since: up to this time, and not up to now'))
    .addHelpText(
      'after',
      examples(
        'query orders --from 100 --to 199',
        `query orders --where "status = 'paid' AND amount BETWEEN 1 AND 9" --limit 20`,
        'query orders --as-of 2026-05-01T14:05Z --json',
        'query orders --since 2026-05-01 --until 2026-05-02',
      ),
    )
    .action(async (sink, options) => (await import('./query.ts')).query(sink, options))

  operating(program, 'tail <sink>', "print a running sink's changes as they are committed")
    .option('--limit <count>', 'end after this many', wholeNumber)
    .addHelpText('after', examples('tail orders', 'tail orders --json --limit 100'))
    .action(async (sink, options) => (await import('./tail.ts')).tail(sink, options))

  operating(program, 'explain [sink] [key...]', 'say why a key has its row; with no key, list unmatched retractions')
    .addOption(new Option('--state <dir>', "look in a replay's state, and name no sink").conflicts('config'))
    .option('--limit <count>', 'the most live rows to print; 20, or all with --json', wholeNumber)
    .addHelpText('after', examples('explain orders 42', 'explain orders', 'explain --state ./replayed 42'))
    .action(async (sink, key, options) =>
      (await import('./explain.ts')).explain(sink === undefined ? [] : [sink, ...key], options),
    )

  operating(program, 'dead-letters [sink]', "print a sink's dead letters: a table on a terminal, or else JSON lines")
    .addOption(tableOption())
    .option('--state <dir>', "those of a replay's state instead")
    .addOption(new Option('--values', 'print only each message, as replay reads them').conflicts(['json', 'table']))
    .option('--clear', 'remove those that were printed')
    .addHelpText('after', examples('dead-letters orders', 'dead-letters orders --values > mend-me.jsonl'))
    .action(async (sink, options) => (await import('./dead-letters.ts')).deadLetters(sink, options))
}
