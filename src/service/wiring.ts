import type { Logger } from 'pino'
import { planDestinations } from '../../connectors/destinations.ts'
import { createFormat } from '../../connectors/formats/index.ts'
import { createLetterBox } from '../../connectors/kafka/letter-box.ts'
import { createKafkaSource } from '../../connectors/kafka/source.ts'
import type { ParsedConfig } from '../config/schema.ts'
import type { SinkParts } from './sink-runner.ts'

/** The connectors that a sink's config names. None connects yet. */
export async function connectorsFor(config: ParsedConfig, sink: string, log: Logger): Promise<SinkParts> {
  const { kafka: connection } = config
  const { source, 'dead-letters': deadLetters } = config.sinks[sink]
  const plans = await planDestinations(config, sink)
  const group = `${connection.group}.${sink}`
  const refusesOlderState = plans.some(({ qos }) => qos !== 'exactly-once')
  return {
    source: createKafkaSource({ connection, group, sink, topics: source.topics, refusesOlderState, log }),
    format: await createFormat(source, { log }),
    plans,
    letterBox:
      deadLetters.topic === undefined ? undefined : createLetterBox({ connection, topic: deadLetters.topic, log }),
  }
}
