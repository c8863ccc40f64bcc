import type { Logger } from 'pino'
import type { Header } from '../../src/changelog/message.ts'
import type { Letter, LetterBox } from '../../src/service/letter-sender.ts'
import { Cluster } from './client/cluster.ts'
import { Refusal, withCode } from './client/errors.ts'
import { Access } from './client/link.ts'
import type { KafkaConnection } from './config.ts'
import { spanOf } from './records/batch-writer.ts'
import { loadCodec } from './records/codecs.ts'
import { Packer } from './writing/packing.ts'
import { sendLoads } from './writing/send.ts'
import { ensureTopic } from './writing/topics.ts'

export interface LetterBoxOptions {
  readonly connection: KafkaConnection
  readonly topic: string
  readonly log: Logger
}

/** Names what was left out of a letter that was too large for the topic. */
const OMITTED_HEADER = 'upsink.omitted'

/** For the batch's header, the record's own fields and the header above. */
const ENVELOPE_BYTES = 200
const HEADER_OVERHEAD_BYTES = 10

/** Sends dead letters to a topic, which it creates if need be. */
export function createLetterBox({ connection, topic: name, log }: LetterBoxOptions): LetterBox {
  const access = new Access(connection)
  let cluster = new Cluster(access)
  return {
    async send(letters, signal) {
      if (cluster.signal.aborted) cluster = new Cluster(access)
      const keepOpen = cluster.closeOn(signal)
      try {
        const topic = await ensureTopic(cluster, { name, config: { 'cleanup.policy': 'delete' } })
        if (topic.isCompacted) {
          const cause = `The dead letters' topic ${name} is compacted, so it would drop letters`
          throw new Refusal(`${cause}. Set its cleanup.policy to delete.`)
        }
        const packer = new Packer(topic, { name: 'none', codec: await loadCodec('none') })
        for (const letter of letters) {
          const { key, value, headers } = fitted(letter, topic.maxBatchBytes - ENVELOPE_BYTES)
          if (headers !== letter.headers) log.warn({ topic: name }, 'a dead letter is too large to be sent whole')
          const [keySpan, valueSpan] = [key, value].map((bytes) => (bytes ? spanOf(bytes) : undefined))
          packer.writerFor(keySpan).add(keySpan, valueSpan, headers)
        }
        await sendLoads(cluster, packer.finish())
      } catch (error) {
        throw withCode(error, 'DESTINATION')
      } finally {
        keepOpen()
      }
    },

    async close() {
      cluster.close()
    },
  }
}

/** Gives up the value, then the key, then the largest headers, until the letter fits. */
function fitted(letter: Letter, roomBytes: number): Letter {
  const sizeOf = ([name, value]: Header): number =>
    Buffer.byteLength(name) + (value?.length ?? 0) + HEADER_OVERHEAD_BYTES
  let { key, value, headers } = letter
  let excessBytes = headers.reduce(
    (sum, header) => sum + sizeOf(header),
    (key?.length ?? 0) + (value?.length ?? 0) - roomBytes,
  )
  if (excessBytes <= 0) return letter
  const omitted: string[] = []
  const omit = (part: string, bytes: Buffer | null): Buffer | null => {
    if (!bytes || excessBytes <= 0) return bytes
    omitted.push(`${part} of ${bytes.length} bytes`)
    excessBytes -= bytes.length
    return null
  }
  value = omit('value', value)
  key = omit('key', key)
  const dropped = new Set<Header>()
  for (const header of headers.toSorted((a, b) => sizeOf(b) - sizeOf(a))) {
    if (excessBytes <= 0) break
    dropped.add(header)
    excessBytes -= sizeOf(header)
  }
  if (dropped.size > 0) omitted.push(`${dropped.size} of its headers`)
  headers = headers.filter((header) => !dropped.has(header))
  return { key, value, headers: [...headers, [OMITTED_HEADER, Buffer.from(omitted.join(', '))]] }
}
