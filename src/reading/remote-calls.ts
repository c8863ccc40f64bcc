// A call from one instance to another is a POST to /instance/v1/sinks/SINK whose body is a `Forwarded`. The answer is
// frames: a little-endian u32 length, and that much of a `Frame`. Both are in V8's serialization. A frame of length 0
// only says that the other side is alive, since a frozen process keeps its connections open.

import type { IncomingMessage, ServerResponse } from 'node:http'
import { deserialize, serialize } from 'node:v8'
import type { HistoryExpiredError } from '../segments/errors.ts'
import { type Caller, NoAnswer, Refused } from '../server/caller.ts'
import { sendStream, whileConnected } from '../server/responses.ts'
import { type ErrorCode, messageOf, UpsinkError } from '../support/errors.ts'
import type { Calls, Questions, Streams } from './calls.ts'

const LONGEST_SILENCE_MS = 5000
const BEAT = Buffer.alloc(4)
const FRAMES = { headers: { 'content-type': 'application/octet-stream' }, beat: { chunk: BEAT, everyMs: 1000 } }

/** An instance that answers so is about to leave its shards to the others. */
const LEAVING: readonly ErrorCode[] = ['STOPPED', 'DISK']

type Forwarded =
  | { readonly ask: keyof Questions; readonly shard: number; readonly given: unknown }
  | { readonly stream: keyof Streams; readonly shards: readonly number[]; readonly given: unknown }

type Frame =
  | { readonly item: unknown }
  | { readonly isEnd: true }
  | { readonly code: ErrorCode; readonly error: string; readonly earliestMs: number | undefined }

export function remoteCalls(caller: () => Promise<Caller>, url: string, sink: string): Calls {
  const away = (cause: string): UpsinkError =>
    new UpsinkError('UNAVAILABLE', `The instance at ${url}, which has a shard of ${sink}, is away: ${cause}`)

  async function* forward<Item>(call: Forwarded, signal?: AbortSignal): AsyncGenerator<Item> {
    signal?.throwIfAborted()
    const leaving = new AbortController()
    const leave = (): void => leaving.abort(new Error('it is silent'))
    const heard = <T>(waiting: Promise<T>): Promise<T> => {
      const timer = setTimeout(leave, LONGEST_SILENCE_MS)
      return waiting.finally(() => clearTimeout(timer))
    }
    signal?.addEventListener('abort', leave)
    let response: IncomingMessage | undefined
    let last: Frame | undefined
    try {
      const request = { method: 'POST', path: `/instance/v1/sinks/${sink}`, body: serialize(call) }
      response = await heard((await caller()).call(url, { ...request, signal: leaving.signal }))
      for await (const frame of framesOf(response, heard)) {
        if ('item' in frame) yield frame.item as Item
        else last = frame
      }
      if (!last) throw new Error('its answer broke off')
    } catch (error) {
      signal?.throwIfAborted()
      if (error instanceof Refused && error.status !== 503) throw error
      const cause = messageOf(leaving.signal.reason ?? (error instanceof NoAnswer ? error.cause : error))
      throw away(cause)
    } finally {
      signal?.removeEventListener('abort', leave)
      if (!last) response?.destroy()
    }
    if (!('error' in last)) return
    if (LEAVING.includes(last.code)) throw away(last.error)
    throw Object.assign(new UpsinkError(last.code, last.error), { earliestMs: last.earliestMs })
  }

  return {
    stream: (stream, shards, given, signal) => forward({ stream, shards, given }, signal),
    async ask<Answer>(ask: keyof Questions, shard: number, given: unknown): Promise<Answer> {
      let answer: Answer | undefined
      for await (answer of forward<Answer>({ ask, shard, given }));
      return answer as Answer
    },
  }
}

async function* framesOf(
  response: IncomingMessage,
  heard: <T>(waiting: Promise<T>) => Promise<T>,
): AsyncGenerator<Frame> {
  const chunks: AsyncIterator<Buffer> = response[Symbol.asyncIterator]()
  let held: Buffer[] = []
  let [heldBytes, neededBytes] = [0, BEAT.length]
  for (let next = await heard(chunks.next()); !next.done; next = await heard(chunks.next())) {
    held.push(next.value)
    heldBytes += next.value.length
    if (heldBytes < neededBytes) continue
    let bytes = Buffer.concat(held)
    for (; ; bytes = bytes.subarray(neededBytes)) {
      neededBytes = BEAT.length + (bytes.length < BEAT.length ? 0 : bytes.readUInt32LE())
      if (bytes.length < neededBytes) break
      if (neededBytes > BEAT.length) yield deserialize(bytes.subarray(BEAT.length, neededBytes))
    }
    held = [bytes]
    heldBytes = bytes.length
  }
}

function encode(frame: Frame): Buffer {
  const bytes = Buffer.concat([BEAT, serialize(frame)])
  bytes.writeUInt32LE(bytes.length - BEAT.length)
  return bytes
}

/** The rows of a page may have getters for their parts, which serializing would leave out. */
function plain(item: unknown): unknown {
  return Array.isArray(item) ? item.map(({ key, previous, row }) => ({ key, previous, row })) : item
}

/** The other end of `remoteCalls`. */
export async function answerForwarded(calls: Calls, body: Buffer, response: ServerResponse): Promise<void> {
  const call = parseCall(body)

  async function* frames(gone: AbortSignal): AsyncGenerator<Buffer> {
    const given = call.given as never
    // The beats start with the head, and an answer may be long in coming.
    yield BEAT
    try {
      if ('ask' in call) yield encode({ item: await calls.ask(call.ask, call.shard, given) })
      else
        for await (const item of calls.stream(call.stream, call.shards, given, gone))
          yield encode({ item: plain(item) })
      yield encode({ isEnd: true })
    } catch (error) {
      const { code = 'STOPPED', earliestMs }: Partial<HistoryExpiredError> = error instanceof UpsinkError ? error : {}
      yield encode({ code, error: messageOf(error), earliestMs })
    }
  }

  await whileConnected(response, (gone) => sendStream(response, frames(gone), FRAMES))
}

function parseCall(body: Buffer): Forwarded {
  try {
    return { ...deserialize(body) }
  } catch {
    throw new UpsinkError('CONFIG', 'This route is for the instances of a cluster alone.')
  }
}
