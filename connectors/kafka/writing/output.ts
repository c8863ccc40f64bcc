import type { Batch, Connection, Writer } from '../../../src/outbox/destination.ts'
import { Pieces } from '../../../src/state/pieces.ts'
import type { ByteWriter } from '../../../src/support/bytes.ts'
import { UpsinkError } from '../../../src/support/errors.ts'
import type { Cluster } from '../client/cluster.ts'
import { isBrokerError, RECORD_REFUSED, withCode } from '../client/errors.ts'
import { isOtherTopic, type Placement } from '../client/metadata.ts'
import { briefly } from '../client/retry.ts'
import type { KafkaDestinationOptions } from '../config.ts'
import { BatchWriter, type Compression, spanOf } from '../records/batch-writer.ts'
import { loadCodec } from '../records/codecs.ts'
import { encodeMark, marksTopicPlan, readMark, requireSamePartitions } from './marks.ts'
import { OUTPUT_FORMATS, type OutputFormat } from './output-formats.ts'
import { packChanges } from './packing.ts'
import { type Load, sendLoads } from './send.ts'
import { ensureTopic, requireCompacted, type Topic } from './topics.ts'
import { Transactions } from './transactions.ts'

/** All outputs share them. New buffers for each batch would bring on full collections. */
const sparePieces: ByteWriter[] = []
/** Enough for a batch of the default size. */
const MOST_SPARE_PIECES = 12

/** What an exactly-once writer has beyond the others. */
interface Marking {
  readonly transactions: Transactions
  readonly placement: Placement
  readonly key: Buffer
  readonly stored: string | undefined
}

export async function connectOutput(
  cluster: Cluster,
  options: KafkaDestinationOptions,
  group: string,
  writer: Writer,
): Promise<Connection> {
  const name = writer.prefix + options.topic
  const lane = [group, name, writer.shard, writer.lane]
  const marksPlan = marksTopicPlan(writer.prefix + options['marks-topic'], options['replication-factor'])
  const [topic, codec, marks, transactions] = await Promise.all([
    ensureOutputTopic(cluster, name, options, writer),
    loadCodec(options.compression),
    writer.isExactlyOnce && ensureTopic(cluster, marksPlan),
    writer.isExactlyOnce && Transactions.fence(cluster, lane.join(':'), options['transaction-timeout']),
  ])
  let marking: Marking | undefined
  if (marks && transactions) {
    requireCompacted(marks, 'marks')
    const [placement, key] = [marks.partitions[0], Buffer.from(JSON.stringify(lane))]
    marking = { transactions, placement, key, stored: await readMark(cluster, transactions, placement, key, topic) }
  }
  return new Output(cluster, topic, OUTPUT_FORMATS[options.format], { name: options.compression, codec }, marking)
}

async function ensureOutputTopic(
  cluster: Cluster,
  name: string,
  options: KafkaDestinationOptions,
  { log }: Writer,
): Promise<Topic> {
  const { isTable } = OUTPUT_FORMATS[options.format]
  const retention = isTable ? { 'cleanup.policy': 'compact' } : { 'cleanup.policy': 'delete', 'retention.ms': -1 }
  const config = { ...(retention as Record<string, string | number>), ...options['topic-config'] }
  const { partitions, 'replication-factor': replicationFactor } = options
  const topic = await ensureTopic(cluster, { name, partitions, replicationFactor, config })
  if (isTable) requireCompacted(topic, options.format)
  else if (topic.isCompacted) {
    log.warn({ topic: name }, 'the topic is compacted, so a reader that falls behind can miss the retraction of a row')
  }
  if (partitions !== undefined && partitions !== topic.partitions.length) {
    log.warn(
      { topic: name, partitions: topic.partitions.length },
      'the topic exists, and keeps its own partition count',
    )
  }
  return topic
}

class Output implements Connection {
  readonly mark: string | undefined
  readonly #cluster: Cluster
  readonly #format: OutputFormat
  readonly #compression: Compression
  readonly #marking: Marking | undefined
  #topic: Topic
  #writing: Promise<void> = Promise.resolve()

  constructor(cluster: Cluster, topic: Topic, format: OutputFormat, compression: Compression, marking?: Marking) {
    this.mark = marking?.stored
    this.#cluster = cluster
    this.#topic = topic
    this.#format = format
    this.#compression = compression
    this.#marking = marking
  }

  write(batch: Batch): Promise<void> {
    this.#writing = this.#write(batch).catch((error) => {
      throw isBrokerError(error, ...RECORD_REFUSED)
        ? new UpsinkError('REJECTED', error.message)
        : withCode(error, 'DESTINATION')
    })
    return this.#writing
  }

  /** A write is given a moment to end, since a transaction left open holds up readers. */
  async close(): Promise<void> {
    await briefly(this.#writing)
    this.#cluster.close()
  }

  async #write(batch: Batch): Promise<void> {
    await this.#checkTopic()
    const pieces = new Pieces(sparePieces)
    const loads = packChanges(batch, this.#format, this.#topic, this.#compression, (bytes) => pieces.allocate(bytes))
    // After a failure a socket may still be reading them, so they are left to the collector.
    await this.#send(loads, batch)
    pieces.clear()
    sparePieces.splice(MOST_SPARE_PIECES)
  }

  async #send(loads: readonly Load[], batch: Batch): Promise<void> {
    if (!this.#marking) return sendLoads(this.#cluster, loads)
    const { transactions, placement, key } = this.#marking
    const mark = new BatchWriter(Number.POSITIVE_INFINITY, this.#compression)
    mark.add(spanOf(key), spanOf(encodeMark(batch.mark, this.#topic)))
    await transactions.commit([...loads, { placement, batches: mark.finish() }])
  }

  /** Produce goes by name, and would go on into a topic that was created again or has grown. Also follows the leaders. */
  async #checkTopic(): Promise<void> {
    const { name, id, partitions } = this.#topic
    const layout = (await this.#cluster.metadata([name])).topics.get(name)
    if (!layout || isOtherTopic(layout.id, id)) throw new Error(`the topic ${name} has been deleted`)
    requireSamePartitions(layout, partitions.length)
    this.#topic = { ...this.#topic, ...layout }
  }
}
