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
  const kafkaSource = createKafkaSource({ connection, group, sink, topics: source.topics, refusesOlderState, log })
  if (config.cluster.enabled) {
    // Each shard reads its own partitions, so this source is only asked whether the sink may be rebuilt.
    const { checkSharedRebuild, sharedSink } = await import('../../connectors/kafka/sharing/setup.ts')
    kafkaSource.checkRebuild = ({ acceptCutSource }, signal) =>
      checkSharedRebuild(sharedSink(config, sink, log), acceptCutSource, signal)
  }
  return {
    source: kafkaSource,
    format: await createFormat(source, { log }),
    plans,
    letterBox:
      deadLetters.topic === undefined ? undefined : createLetterBox({ connection, topic: deadLetters.topic, log }),
  }
}
