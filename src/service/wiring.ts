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
  return {
    source: createKafkaSource({ connection, group: `${connection.group}.${sink}`, sink, topics: source.topics, log }),
    format: await createFormat(source, { log }),
    plans: await planDestinations(config, sink),
    letterBox:
      deadLetters.topic === undefined ? undefined : createLetterBox({ connection, topic: deadLetters.topic, log }),
  }
}
