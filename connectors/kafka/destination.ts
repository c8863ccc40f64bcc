import type { Destination } from '../../src/outbox/destination.ts'
import { Cluster } from './client/cluster.ts'
import { withCode } from './client/errors.ts'
import { Access } from './client/link.ts'
import type { KafkaConnection, KafkaDestinationOptions } from './config.ts'
import { heldRows } from './writing/held-rows.ts'
import { connectOutput } from './writing/output.ts'
import { OUTPUT_FORMATS } from './writing/output-formats.ts'

/** `group` is the sink's consumer group, which names the transactional ids and the marks. */
export function createKafkaDestination(
  options: KafkaDestinationOptions,
  connection: KafkaConnection,
  { group }: { readonly group: string },
): Destination {
  const access = new Access(connection)
  const format = OUTPUT_FORMATS[options.format]
  return {
    guarantee: 'exactly-once',
    ignoresPreviousRows: format.isTable,

    async connect(writer, signal) {
      const cluster = new Cluster(access)
      const keepOpen = cluster.closeOn(signal)
      try {
        return await connectOutput(cluster, options, group, writer)
      } catch (error) {
        cluster.close()
        throw withCode(error, 'DESTINATION')
      } finally {
        keepOpen()
      }
    },

    async *rows(table, prefix, signal) {
      const cluster = new Cluster(access)
      cluster.closeOn(signal)
      try {
        yield* heldRows(cluster, prefix + options.topic, table.key, format)
      } catch (error) {
        throw withCode(error, 'DESTINATION')
      } finally {
        cluster.close()
      }
    },
  }
}
