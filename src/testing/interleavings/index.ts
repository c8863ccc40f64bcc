import { AssertionError } from 'node:assert'
import { hash } from 'node:crypto'
import type { MatchSetting } from '../../materializer/settings.ts'
import type { Explanation } from '../../service/explain.ts'
import { UpsinkError } from '../../support/errors.ts'
import { checkOptionNames } from '../../support/option-names.ts'
import type { TestOptions } from '../kit.ts'
import type { TestMessage } from '../messages.ts'
import { Outside } from '../outside.ts'
import { messagesOf, type TestInput, testMessage } from '../recordings.ts'
import { chooseName, loadTestConfig, type TestConfig } from '../test-config.ts'
import { interleave, type Orders, shrink } from './orders.ts'
import { findRemedy, settingsOf } from './remedy.ts'
import { type Divergence, reportOf } from './report.ts'
import { agreeOn, differingKeys, rowOf, Trials } from './trial.ts'

export interface InterleavingOptions extends Pick<TestOptions, 'sink' | 'partitions' | 'env'> {
  /** How many orders to try; 30 by default. */
  readonly runs?: number | undefined
  /** Of the first order; the others count up from it. 1 by default. */
  readonly seed?: number | undefined
}

/** Throws, with the smallest case and what would mend it, if the table depends on how the partitions interleave. */
export async function checkInterleavings(
  config: TestConfig,
  input: TestInput,
  options: InterleavingOptions = {},
): Promise<void> {
  const found = await findDivergence(config, input, options)
  if (found) throw new AssertionError({ message: found.report })
}

/** Looks for an order of the messages, with each partition's kept, that gives another table than the order given. */
export async function findDivergence(
  config: TestConfig,
  input: TestInput,
  options: InterleavingOptions = {},
): Promise<Divergence | undefined> {
  checkOptionNames(options, ['sink', 'partitions', 'env', 'runs', 'seed'])
  const { runs = 30, seed: firstSeed = 1 } = options
  if (!Number.isInteger(runs) || runs < 1 || !Number.isInteger(firstSeed))
    throw new UpsinkError('CONFIG', 'runs is a whole number from 1, and seed is a whole number.')
  const parsed = await loadTestConfig(config, options.env)
  const sink = chooseName('sink', Object.keys(parsed.sinks), options.sink)
  const trials = new Trials(parsed, sink)
  const given = await placed(new Outside(parsed, [sink], options.partitions), input)
  const expected = await trials.run(given, { 'on-error': trials.sink['on-error'] })
  const tried = new Set([nameOf(given)])
  for (let seed = firstSeed; seed < firstSeed + runs; seed++) {
    const other = interleave(given, seed)
    if (tried.has(nameOf(other))) continue
    tried.add(nameOf(other))
    const keys = differingKeys(expected, await trials.run(other))
    if (keys.length === 0) continue
    const found = { sink, seed, differingKeys: keys.length, ...(await diagnose(trials, { given, other }, keys[0])) }
    return { ...found, report: reportOf(found) }
  }
  return undefined
}

/** A few messages have few orders, and each need be tried only once. */
function nameOf(order: readonly TestMessage[]): string {
  return hash('sha256', order.map(({ topic, partition }) => `${topic}:${partition}`).join())
}

/** Each with its topic, partition and offset, which it then keeps in every order. */
async function placed(outside: Outside, input: TestInput): Promise<TestMessage[]> {
  const sent = await messagesOf([input])
  outside.send(sent)
  const { messages } = outside.log
  if (new Set(messages.map(({ origin }) => origin)).size < 2) {
    const advice = 'Give them partitions, or keys and the option partitions; a file of plain lines has neither.'
    throw new UpsinkError('CONFIG', `The messages are all on one partition, so they have only one order. ${advice}`)
  }
  return messages.map((message, i) => testMessage(message, sent[i].schemas))
}

async function diagnose(
  trials: Trials,
  start: Orders,
  key: string,
): Promise<Pick<Divergence, 'match' | 'key' | 'given' | 'other' | 'remedy'>> {
  const [first, second] = [await trials.run(start.given, {}, key), await trials.run(start.other, {}, key)]
  const remedy = await findRemedy(trials, start, key, first)
  const mended = remedy && settingsOf(trials.sink, remedy)
  // Any two adds of one key differ by their order, so a case must stay the one that it was: the same rows, and mendable.
  const { given, other } = await shrink(
    start,
    async (orders) =>
      agreeOn(key, second, await trials.run(orders.other)) &&
      agreeOn(key, first, await trials.run(orders.given)) &&
      (!mended || agreeOn(key, await trials.run(orders.given, mended), await trials.run(orders.other, mended))),
  )
  const explanation = (first.rows.has(key) ? first : second).explanation as Explanation
  return {
    match: explanation.match as MatchSetting,
    key: explanation.key,
    given: { messages: given, row: rowOf(first, key) },
    other: { messages: other, row: rowOf(second, key) },
    remedy,
  }
}
