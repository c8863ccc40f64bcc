import { Subject } from 'rxjs'
import { RecordBatch } from '../../connectors/kafka/records/batch.ts'
import { BatchWriter } from '../../connectors/kafka/records/batch-writer.ts'
import { loadCodec } from '../../connectors/kafka/records/codecs.ts'
import { readMessages } from '../../connectors/kafka/records/record-reader.ts'
import { ABSENT, keyOf, type Message } from '../../src/changelog/message.ts'
import type { Changelog } from '../../src/cluster/changelog/contracts.ts'
import { until } from '../../src/outbox/waiting.ts'
import { UpsinkError } from '../../src/support/errors.ts'

const ORIGIN = { topic: 'changelog', partition: 0 }

/** One partition of a compacted topic, with a marker's offset after each transaction. */
export class MemoryChangelog implements Changelog {
  readonly topicId = 'topic'
  tombstoneMs = 86_400_000
  messages: Message[] = []
  end = 0
  writtenBytes = 0
  pieceBytes = 4096
  pageMessages = 1000
  readonly #written$ = new Subject<void>()
  #epoch = 0

  /** Keeps each key's last record of those before the offset. */
  compact(before = this.end, { dropsTombstones = false } = {}) {
    const name = (message: Message) => keyOf(message)!.toString('hex')
    const last = new Map(this.messages.filter(({ offset }) => offset < before).map((one) => [name(one), one]))
    const survives = (one: Message) => last.get(name(one)) === one && !(dropsTombstones && one.valueStart === ABSENT)
    this.messages = this.messages.filter((one) => one.offset >= before || survives(one))
  }

  read(fromOffset: number, signal: AbortSignal) {
    let nextOffset = fromOffset
    const log = this
    return {
      async next() {
        await until(log.#written$, () => log.end > nextOffset, signal)
        signal.throwIfAborted()
        const rest = log.messages.filter(({ offset }) => offset >= nextOffset)
        nextOffset = rest[log.pageMessages]?.offset ?? log.end
        return { messages: rest.slice(0, log.pageMessages), nextOffset }
      },
      findEnd: async () => log.end,
      get knownEnd() {
        return log.end
      },
    }
  }

  async fence() {
    const epoch = ++this.#epoch
    const codec = await loadCodec('none')
    return {
      topicId: this.topicId,
      pieceBytes: this.pieceBytes,
      newBatches: () => new BatchWriter(4 * this.pieceBytes, { name: 'none', codec }),
      commit: async ({ changelog }: { changelog: readonly { bytes: Buffer; count: number }[] }) => {
        const added: Message[] = []
        for (const { bytes } of changelog) {
          if (bytes.length > 4 * this.pieceBytes) throw new Error('the message is too large')
          bytes.writeBigInt64BE(BigInt(this.end + added.length))
          added.push(...(await readMessages(new RecordBatch(bytes), ORIGIN, 0)))
          this.writtenBytes += bytes.length
        }
        if (epoch !== this.#epoch) throw new UpsinkError('UNAVAILABLE', 'fenced')
        this.messages.push(...added)
        this.end += added.length + 1
        this.#written$.next()
        return this.end - 1
      },
    }
  }
}
