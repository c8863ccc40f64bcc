import { ABSENT, type Header, keyOf, type Message, payloadOf } from './message.ts'

/** A message as plain JSON, with its bytes in base64. */
export interface StoredMessage {
  readonly topic: string
  readonly partition: number
  readonly offset: number
  readonly key: string | null
  readonly value: string | null
  readonly headers: readonly (readonly [name: string, value: string | null])[]
}

export function storeMessage(message: Message): StoredMessage {
  return {
    topic: message.origin.topic,
    partition: message.origin.partition,
    offset: message.offset,
    key: keyOf(message)?.toString('base64') ?? null,
    value: payloadOf(message)?.toString('base64') ?? null,
    headers: message.headers().map(([name, value]) => [name, value?.toString('base64') ?? null]),
  }
}

export function fromBase64(text: string | null): Buffer | null {
  return text === null ? null : Buffer.from(text, 'base64')
}

export function restoreMessage({ topic, partition, offset, key, value, headers }: StoredMessage): Message {
  const keyBytes = Buffer.from(key ?? '', 'base64')
  const bytes = Buffer.concat([keyBytes, Buffer.from(value ?? '', 'base64')])
  return {
    origin: { topic, partition },
    offset,
    bytes,
    keyStart: key === null ? ABSENT : 0,
    keyEnd: key === null ? ABSENT : keyBytes.length,
    valueStart: value === null ? ABSENT : keyBytes.length,
    valueEnd: value === null ? ABSENT : bytes.length,
    fault: undefined,
    headers: () => headers.map(([name, text]): Header => [name, fromBase64(text)]),
  }
}
