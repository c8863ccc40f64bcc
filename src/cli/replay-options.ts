import { type Command, InvalidArgumentError, Option } from 'commander'
import type { Bound } from '../../connectors/kafka/reading/range.ts'
import { parseTime } from '../support/times.ts'
import { nameList, wholeNumber } from './declare.ts'

export function messageCount(text: string): number {
  if (wholeNumber(text) === 0) throw new InvalidArgumentError('Expected at least 1.')
  return Number(text)
}

function bound(text: string): Bound {
  if (/^\d+$/.test(text)) return wholeNumber(text)
  if (/^\d+:\d+(?:,\d+:\d+)*$/.test(text))
    return new Map(text.split(',').map((pair) => pair.split(':').map(wholeNumber) as [number, number]))
  const timeMs = parseTime(text)
  if (timeMs !== undefined) return new Date(timeMs)
  throw new InvalidArgumentError('Expected an offset, offsets by partition as in 0:17,1:40, or an ISO 8601 time.')
}

function httpUrl(text: string): string {
  if (URL.canParse(text) && /^https?:$/.test(new URL(text).protocol)) return text
  throw new InvalidArgumentError('Expected an http or https address, such as http://localhost:8081.')
}

/** For a setting that a config has too. */
export function unlessConfigured(option: Option): Option {
  return option.conflicts('config')
}

/** The options of a command that can read a topic. */
export function withKafkaOptions(command: Command): Command {
  const brokers = new Option('--brokers <host:port,...>', 'localhost:9092 unless the config says').argParser(nameList)
  return command
    .addOption(unlessConfigured(brokers))
    .option('--registry <url>', 'the Schema Registry, for Avro that no recording has the schemas of', httpUrl)
    .option('--partitions <numbers>', 'only these partitions', (text) => nameList(text).map(wholeNumber))
    .option('--from <offset|time>', 'the first to read: 17, 0:17,1:40 by partition, or 2030-01-31T12:00Z', bound)
    .option('--until <offset|time>', 'the first not to read, in the same forms; by default the present end', bound)
}
