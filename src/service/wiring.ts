import type { Logger } from 'pino'
import { planDestinations } from '../../connectors/destinations.ts'
import { createFormat } from '../../connectors/formats/index.ts'
import { createLetterBox } from '../../connectors/kafka/letter-box.ts'
import { soleOwnerSessionMs } from '../../connectors/kafka/reading/membership.ts'
import { createKafkaSource } from '../../connectors/kafka/source.ts'
import type { ParsedConfig } from '../config/schema.ts'
import type { Source } from '../pipeline/source.ts'
import type { SinkParts } from './sink-runner.ts'

/** The connectors that a sink's config names. None connects yet. */
export async function connectorsFor(config: ParsedConfig, sink: string, log: Logger): Promise<SinkParts> {
  const { kafka: connection } = config
  const { source, 'dead-letters': deadLetters } = config.sinks[sink]
  const plans = await planDestinations(config, sink)
  const group = `${connection.group}.${sink}`
  const refusesOlderState = plans.some(({ qos }) => qos !== 'exactly-once')
  const sessionMs = soleOwnerSessionMs(Object.keys(config.sinks).length)
  return {
    source: config.cluster.enabled
      ? await sharedSource(config, sink, log)
      : createKafkaSource({ connection, group, sink, topics: source.topics, sessionMs, refusesOlderState, log }),
    format: await createFormat(source, { log }),
    plans,
    letterBox:
      deadLetters.topic === undefined ? undefined : createLetterBox({ connection, topic: deadLetters.topic, log }),
  }
}

/** The whole of a cluster's source, by which a rebuild is checked. Each owner puts its shard's part in its place. */
async function sharedSource(config: ParsedConfig, sink: string, log: Logger): Promise<Source> {
  const { sharedSink } = await import('../../connectors/kafka/sharing/setup.ts')
  const { shardSource } = await import('../../connectors/kafka/sharing/shard-sources.ts')
  return shardSource(sharedSink(config, sink, log), 0, 1, () => undefined)
}
