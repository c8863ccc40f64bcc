// Replication between sites, version 1: four routes under /maps/NAME/wan/1/ of the receiver.
//
//   POST sessions   {sender, shard, lane, writer, attempt}  ->  {session, mark?}
//                   Ends the lane's earlier session, once any batch of it is through, and gives the lane's last mark.
//                   409 says that a later attempt of the same writer has overtaken this one.
//   POST batches    [{policy, lane?: {sender, shard, lane, session, mark}}, KEY, ENTRY, KEY, ENTRY...]  ->  {received}
//                   An entry is an envelope (src/map/standalone/envelope.ts) of a `Version` and, unless it is a
//                   removal, the value. All are merged and the mark is stored, or nothing is. 409 says that a later
//                   session has the lane, 410 that the receiver knows of none, and 422 that an entry is refused for good.
//   GET  presence?session=SESSION
//                   Heartbeats, as server-sent events, for as long as the process that gave the session runs, or else
//                   410. So a sender with nothing to send learns of a restart, in which entries may have been lost.
//   GET  values?sender=SENDER
//                   As JSON lines, the values of the entries that this sender wrote last.

import { z } from 'zod'
import { JsonReader } from '../../src/changelog/json-reader.ts'
import { encodeKeyPart } from '../../src/changelog/key.ts'
import { MERGE_POLICIES } from '../../src/map/config/merge-policy.ts'
import { idOf } from '../../src/map/keys.ts'
import { MOST_SITES, SENDER_PATTERN, SITE_PATTERN, type Version } from '../../src/map/standalone/wan/version.ts'
import { ByteWriter } from '../../src/support/bytes.ts'
import { badData } from '../../src/support/errors.ts'
import { LIMITS } from '../../src/support/limits.ts'

export const [REPLACED, NO_SESSION, REFUSED] = [409, 410, 422]
/** One entry of the largest size fits, and many times what a sender puts in a batch by default. */
export const MOST_BATCH_BYTES = LIMITS.messageBytes + 2 ** 20
/** The longest key fits, with every character escaped. */
const MOST_PART_LENGTH = 8 * LIMITS.keyBytes

export function wanPath(map: string, route: 'sessions' | 'batches' | 'presence' | 'values'): string {
  return `/maps/${map}/wan/1/${route}`
}

const whole = z.int().min(0)

const laneSchema = z.object({ sender: z.string().regex(SENDER_PATTERN), shard: whole, lane: whole })
export const openingSchema = laneSchema.extend({ writer: z.string().max(100), attempt: whole })
export const sessionSchema = z.object({ session: z.string().max(100), mark: z.string().max(4096).optional() })
export const receiptSchema = z.object({ received: whole })

const headSchema = z.object({
  policy: z.enum(MERGE_POLICIES),
  lane: laneSchema.extend(sessionSchema.required().shape).optional(),
})

const site = z.string().regex(SITE_PATTERN)
const versionSchema: z.ZodType<Version> = z
  .object({
    site,
    count: whole,
    timeMs: z.number(),
    seen: z.record(site, whole),
    birth: whole,
    hits: whole,
    ttlMs: z.number().min(0).optional(),
    maxIdleMs: z.number().min(0).optional(),
  })
  .refine(
    ({ site, count, seen }) => seen[site] >= count && Object.keys(seen).length <= MOST_SITES,
    'its seen is unsound',
  )

export type SenderLane = z.output<typeof laneSchema>
export type Opening = z.output<typeof openingSchema>
export type Session = z.output<typeof sessionSchema>
export type BatchHead = z.output<typeof headSchema>

export interface WanEntry {
  /** Encoded. */
  readonly key: Buffer
  readonly version: Version
  /** As JSON; undefined for a removal. */
  readonly value: Buffer | undefined
}

export interface WanBatch extends BatchHead {
  /** Each key once. */
  readonly entries: readonly WanEntry[]
}

export function writeBatch(head: BatchHead, entries: Iterable<{ keyJson: string; envelope: Buffer }>): Buffer {
  const out = new ByteWriter(16 * 1024)
  out.text(`[${JSON.stringify(head)}`)
  for (const { keyJson, envelope } of entries) {
    out.text(`,${keyJson},`)
    out.buffer(envelope)
  }
  out.text(']')
  return out.written()
}

/** Throws BAD_DATA for a message that does not have the schema's form. */
export function readMessage<T>(schema: z.ZodType<T>, json: string): T {
  let given: unknown
  try {
    given = JSON.parse(json)
  } catch {
    throw badData('it is not JSON')
  }
  const { data, error } = schema.safeParse(given)
  if (error) throw badData([...error.issues[0].path.map(String), error.issues[0].message].join(': '))
  return data
}

/** Throws BAD_DATA. */
export function readBatch(body: Buffer): WanBatch {
  const json = new JsonReader().reset(body)
  json.enterArray()
  if (!json.nextItem()) throw badData('it has no head')
  const head = readMessage(headSchema, readShort(json, 'its head'))
  const entries: WanEntry[] = []
  while (json.nextItem()) entries.push(readEntry(json))
  json.finish()
  if (new Set(entries.map(({ key }) => idOf(key))).size < entries.length) throw badData('a key comes twice')
  return { ...head, entries }
}

/** For what is to be parsed, and would then take many times its size. */
function readShort(json: JsonReader, subject: string): string {
  const text = json.readJson()
  if (text.length > MOST_PART_LENGTH) throw badData(`${subject} is longer than ${MOST_PART_LENGTH} characters`)
  return text
}

function readEntry(json: JsonReader): WanEntry {
  const keyJson = readShort(json, 'a key')
  if (!json.nextItem()) throw badData('a key has no entry')
  json.enterArray()
  if (!json.nextItem()) throw badData('an entry has no version')
  const version = readMessage(versionSchema, readShort(json, 'a version'))
  const value = json.nextItem() ? json.readJson() : undefined
  if (value !== undefined && json.nextItem()) throw badData('an entry has more than a version and a value')
  if (keyJson === 'null' || value === 'null') throw badData('a key or a value is null')
  const key = encodeKeyPart(keyJson, false)
  if (key.length > LIMITS.keyBytes) throw badData(`a key is longer than the limit of ${LIMITS.keyBytes} bytes`)
  // Values are served as lines, and a raw line break can only be white space.
  return { key, version, value: value === undefined ? undefined : Buffer.from(value.replace(/[\r\n]/g, '')) }
}
