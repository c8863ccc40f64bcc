import type { Format } from '../../../src/changelog/format.ts'
import type { Message } from '../../../src/changelog/message.ts'
import type { Row } from '../../../src/changelog/row.ts'
import type { DecodedAhead } from '../../../src/pipeline/ahead/decoding-thread.ts'
import { Decoder } from '../../../src/pipeline/decode.ts'

function factsOf(row: Row | undefined) {
  if (!row) return undefined
  const fields = row
    .names()
    .map((name, field) => [name, row.nameHash(field), row.valueJson(field), row.valueHash(field)])
  return {
    fields,
    hash: row.hash,
    json: Buffer.from(row.view.buffer, row.view.byteOffset).toString('utf8', row.start, row.end),
  }
}

/** All that the pipeline learns of each message, and how many of them this thread had to decode. */
export function outcomeOf(format: Format, messages: readonly Message[], ahead?: DecodedAhead) {
  let decodedHere = 0
  const counting: Format = {
    decode(message, changes) {
      decodedHere++
      format.decode(message, changes)
    },
  }
  const decoder = new Decoder(counting, messages, ahead)
  const results = messages.map(
    (_, index) =>
      decoder.seek(index) ??
      decoder.changes.slice(decoder.from, decoder.to).map((change) => ({
        ...change,
        message: messages.indexOf(change.message),
        row: factsOf(change.row),
        before: factsOf(change.before),
        otherKey: factsOf(change.otherKey),
      })),
  )
  ahead?.drop()
  return { results, decodedHere }
}
