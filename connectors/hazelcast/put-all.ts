// A Map.PutAll request is a head, the map's name, and a list: a frame that opens it, a frame for each key and each value,
// and one that closes it. A frame is an i32 length that counts itself and u16 flags, both little-endian, then its bytes.
// The client's codec makes four objects for each entry, which cost more than all else in a feed.

import type { NetChange } from '../../src/changelog/net-changes.ts'
import type { ByteWriter } from '../../src/support/bytes.ts'
import { JSON_HEAD_BYTES, writeJsonHead } from './data.ts'
import { type Data, library, type Message } from './library.ts'

const FRAME_HEAD_BYTES = 6

function openFrame(out: ByteWriter, contentBytes: number): void {
  const at = out.reserve(FRAME_HEAD_BYTES)
  out.view.setInt32(at, FRAME_HEAD_BYTES + contentBytes, true)
  out.view.setUint16(at + 4, 0)
}

/** Appends the frames of one entry. */
export function writeEntry(out: ByteWriter, key: Data, { view, rowStart, end }: NetChange): void {
  openFrame(out, key.toBuffer().length)
  out.buffer(key.toBuffer())
  openFrame(out, JSON_HEAD_BYTES + end - rowStart)
  const at = out.reserve(JSON_HEAD_BYTES)
  writeJsonHead(out.bytes, at, end - rowStart)
  out.range(view, rowStart, end)
}

export function putAllMessage(map: string, entries: Buffer): Message {
  const message = library().MapPutAllCodec.encodeRequest(map, [], false)
  const spellEmpty = message.toBuffer.bind(message)
  // The head is spelled only as it is sent, when it has its correlation id.
  message.toBuffer = () => {
    const empty = spellEmpty()
    return Buffer.concat([empty.subarray(0, -FRAME_HEAD_BYTES), entries, empty.subarray(-FRAME_HEAD_BYTES)])
  }
  return message
}
