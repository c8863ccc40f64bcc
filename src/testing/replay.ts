import type { RowObject } from '../changelog/values.ts'
import type { ParsedConfig } from '../config/schema.ts'
import type { SinkStatus } from '../service/sink.ts'
import { checkOptionNames } from '../support/option-names.ts'
import type { EmittedChange } from './emitted.ts'
import { type LogLine, TestKit, type TestOptions } from './kit.ts'
import type { TestLetter } from './letters.ts'
import type { TestInput } from './recordings.ts'
import { loadTestConfig, type TestConfig } from './test-config.ts'

/** What a sink has made of some messages, once nothing waits any longer. */
export interface Replayed<Row = RowObject> {
  /** In key order. */
  readonly table: Row[]
  readonly changes: EmittedChange[]
  readonly deadLetters: TestLetter[]
  /** The rows of each destination, by its name. */
  readonly destinations: Record<string, RowObject[]>
  readonly status: SinkStatus
  readonly logs: LogLine[]
}

export async function startKit(config: ParsedConfig, options: TestOptions): Promise<TestKit> {
  const kit = TestKit.create(config, options)
  try {
    await kit.restart()
    return kit
  } catch (error) {
    await kit.close()
    throw error
  }
}

/** Starts a config's sinks for a test. Close the kit, or declare it with `await using`. */
export async function startTest(config: TestConfig, options: TestOptions = {}): Promise<TestKit> {
  checkOptionNames(options, ['sink', 'partitions', 'batchSize', 'startTime', 'env'])
  return startKit(await loadTestConfig(config, options.env), options)
}

/** Runs one sink over all the messages. It rejects if the sink stops at one. */
export async function replay<Row = RowObject>(
  config: TestConfig,
  input: TestInput,
  options: TestOptions = {},
): Promise<Replayed<Row>> {
  const kit = await startTest(config, options)
  try {
    await kit.send(input)
    await kit.drain()
    return {
      table: await kit.table<Row>(),
      changes: kit.changes(),
      deadLetters: await kit.deadLetters(),
      destinations: Object.fromEntries([...kit.destinations()].map(([name, standIn]) => [name, standIn.rows()])),
      status: kit.sink().status(),
      logs: kit.logs,
    }
  } finally {
    await kit.close()
  }
}
