import { BehaviorSubject } from 'rxjs'
import { encodeKeyPart } from '../../src/changelog/key.ts'
import { writeNetChange } from '../../src/changelog/net-changes.ts'
import type { OutboxEntry } from '../../src/outbox/host.ts'
import { type SegmentCaches, Segments, type SegmentsHost } from '../../src/segments/index.ts'
import { ByteWriter } from '../../src/support/bytes.ts'
import { systemClock } from '../../src/support/clock.ts'
import { createLog } from '../../src/support/log.ts'
import { Random } from '../random.ts'

const ROWS_A_COMMIT = 8000
/** A prime, so that its multiples visit every id once. */
const STRIDE = 982_451_653
const random = new Random(1)
const NOTES = Array.from({ length: 100_003 }, () => random.words(6))
const log = createLog('warn')

/** The rows arrive in no order. */
export function idAt(index: number, rowCount: number): number {
  return (index * (STRIDE % rowCount)) % rowCount
}

export function keyOf(id: number): Buffer {
  return encodeKeyPart(String(id), false)
}

export function rowOf(id: number): Buffer {
  const note = NOTES[id % NOTES.length]
  return Buffer.from(`{"id":${id},"src":${id * 3},"status":"shipped","amount":${(id * 7919) % 1e6},"note":"${note}"}`)
}

function notUsed(): never {
  throw new Error('not used by the benchmark')
}

/** Segments of the ids below `rowCount`, as flushes and compactions left them. */
export async function loadedSegments(dir: string, rowCount: number, caches: SegmentCaches): Promise<Segments> {
  const durable$ = new BehaviorSubject(0)
  let unread: OutboxEntry[] = []
  const host: SegmentsHost = {
    ...{ sink: 'orders', shard: 0, stateId: 'bench', epoch: 1, isRebuilt: false, dir, log, clock: systemClock },
    ...{ table: notUsed, freeze: notUsed, caughtUp: notUsed, deadLetter: notUsed, holdIntake: () => () => undefined },
    durable$,
    firstSequence: 1,
    commitAfter: notUsed,
    read: async () => unread.splice(0),
    bytesAfter: () => 0,
    release: () => undefined,
  }
  const segments = await Segments.open(host, { retention: 86_400_000 }, caches)
  const changes = new ByteWriter()
  for (let done = 0; done < rowCount; ) {
    changes.length = 0
    for (const end = Math.min(rowCount, done + ROWS_A_COMMIT); done < end; done++) {
      const id = idAt(done, rowCount)
      writeNetChange(changes, keyOf(id), undefined, rowOf(id))
    }
    unread = [{ sequence: durable$.value + 1, timeMs: Date.now(), changes: changes.written() }]
    durable$.next(durable$.value + 1)
    await segments.get(keyOf(0))
  }
  await segments.flush()
  while (segments.status().isCompacting) await systemClock.sleep(20)
  return segments
}
