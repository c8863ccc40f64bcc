/** How the source's producer chose each message's partition from the sink's key. */
export interface SourcePartitioning {
  /** `murmur2` is the Java client's, and `crc32` librdkafka's. */
  readonly partitioner: 'murmur2' | 'crc32'
  /** `json` is an object of the key's columns with no spaces, as in `{"id":7}`. `text` is the one column's bare value. */
  readonly key: 'json' | 'text'
}

/** How a sink's keys are spread. Stored rows depend on it, so it cannot change without a rebuild. */
export interface Spread {
  readonly shardCount: number
  /** Set, it gives each key to the shard that reads it, so that no row has to travel. */
  readonly partitioning?: SourcePartitioning | undefined
}

/** A table's place among its sink's shards. */
export interface Sharding extends Spread {
  readonly shard: number
}

/** The value of one record for a shard's partition of the repartition topic. */
export interface RoutedRecord {
  readonly shard: number
  readonly value: Buffer
}
