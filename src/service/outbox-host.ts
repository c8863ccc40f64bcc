import { join } from 'node:path'
import type { OutboxHost } from '../outbox/host.ts'
import type { Pipeline } from '../pipeline/pipeline.ts'
import type { Table } from '../pipeline/table.ts'
import { TableReader } from '../pipeline/table-reader.ts'
import { badData } from '../support/errors.ts'

export function outboxHost(table: Table, pipeline: Pipeline, caughtUp: () => Promise<void>): OutboxHost {
  const { shard, deadLetters } = table
  const reader = new TableReader(table)
  return {
    ...shard.identity,
    sink: table.name,
    shard: 0,
    dir: join(table.options.dir, 'outbox'),
    log: table.log,
    clock: table.options.clock,
    table: () => table.catalog.shape,
    durable$: shard.log.durable$,
    read: (sequence, maxBytes) => shard.read(sequence, maxBytes),
    bytesAfter: (sequence) => shard.log.bytesAfter(sequence),
    release: (sequence) => shard.release(sequence),
    freeze: (work) =>
      pipeline.whileStill(async () => {
        const { sequence, timeMs, durable } = shard.seal()
        await durable
        return work({ sequence, timeMs, pages: () => reader.pages(), get: (key) => reader.peek(key) }).finally(() =>
          shard.makeRoom(),
        )
      }),
    holdIntake: (reason) => pipeline.intake.hold(reason),
    caughtUp,
    async deadLetter({ destination, key, value, cause }) {
      const { flood } = deadLetters
      if (flood) throw badData(`${cause}; and ${flood}`)
      table.change(() => deadLetters.addRefusedRow(destination, key, value, cause))
      await shard.commit()
    },
  }
}
