import { fileURLToPath } from 'node:url'
import { isFromFile } from '../../connectors/file/file-message.ts'
import { joinSchemas } from '../../connectors/file/known-schemas.ts'
import type { RecordedSchemas } from '../../connectors/file/recording.ts'
import { createFileSource } from '../../connectors/file/source.ts'
import { keyOf, type Message, payloadOf } from '../changelog/message.ts'
import { readSource } from '../pipeline/read-source.ts'
import type { TestMessage } from './messages.ts'

/** Messages, or the path of a file that `upsink replay` reads. */
export type TestInput = string | URL | TestMessage | readonly TestMessage[]

export function pathOf(file: string | URL): string {
  return typeof file === 'string' ? file : fileURLToPath(file)
}

/** The messages of a file that `upsink replay` reads: a recording, a dump, or a message a line. */
export async function readRecording(file: string | URL): Promise<TestMessage[]> {
  const messages: TestMessage[] = []
  let schemas: RecordedSchemas | undefined
  const onSchemas = (more: RecordedSchemas): void => {
    schemas = joinSchemas(schemas ?? {}, more)
  }
  const source = createFileSource({ paths: [pathOf(file)], log: { info: () => undefined }, onSchemas })
  for await (const batch of readSource(source))
    for (const message of batch) messages.push(testMessage(message, schemas))
  return messages
}

export function testMessage(message: Message, schemas: RecordedSchemas | undefined): TestMessage {
  const { origin, offset, fault } = message
  return {
    topic: isFromFile(message) ? undefined : origin.topic,
    partition: Math.max(0, origin.partition),
    offset,
    key: keyOf(message) ?? null,
    value: payloadOf(message) ?? null,
    headers: message.headers(),
    fault,
    schemas,
  }
}

export async function messagesOf(inputs: readonly TestInput[]): Promise<TestMessage[]> {
  const parts = inputs.map((input) =>
    typeof input === 'string' || input instanceof URL ? readRecording(input) : input,
  )
  return (await Promise.all(parts)).flat()
}
