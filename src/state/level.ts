import { ClassicLevel } from 'classic-level'
import { makeFolder } from '../support/files.ts'
import { checkLevelFiles } from './level-files.ts'
import { keepTablesUnmapped } from './unmapped-tables.ts'

export interface LevelMemory {
  readonly writeBufferBytes: number
  readonly blockCacheBytes: number
}

export interface KeyRange {
  readonly gt?: Buffer
  readonly gte?: Buffer
  readonly lt: Buffer
}

/**
 * What a chained batch is underneath. The public one can be written only once, and its native memory then waits for a
 * collector that does not know its size; this one is cleared and used again.
 */
interface ReusableBatch {
  _put(key: Uint8Array, value: Uint8Array): void
  _del(key: Uint8Array): void
  _write(options: { sync: boolean }): Promise<void>
  _clear(): void
}

/** What a record takes in the write buffer beside its own bytes, at most. */
const RECORD_OVERHEAD_BYTES = 64
const PAGE_RECORDS = 2000
const PAGE_BYTES = 2 ** 20

/**
 * One LevelDB database, keyed by bytes. A page must never be read during a write, since an open iterator can bring an
 * old value back for good, and after a failed write the database must be closed, since it would lose later ones.
 */
export class Level {
  readonly #db: ClassicLevel<Buffer, Buffer>
  readonly #batch: ReusableBatch

  /** Until this much more is written there is no table, and so a short run is spared `keepTablesUnmapped`. */
  #bytesBeforeTable: number

  private constructor(db: ClassicLevel<Buffer, Buffer>, memory: LevelMemory) {
    this.#bytesBeforeTable = memory.writeBufferBytes / 2
    this.#db = db
    this.#batch = db.batch() as unknown as ReusableBatch
  }

  static async open(dir: string, memory: LevelMemory): Promise<Level> {
    await makeFolder(dir)
    const exists = await checkLevelFiles(dir)
    if (exists) await keepTablesUnmapped(`${dir}.scratch`)
    const db = new ClassicLevel<Buffer, Buffer>(dir, {
      keyEncoding: 'buffer',
      valueEncoding: 'buffer',
      // Without its CURRENT file LevelDB would start afresh, and delete the tables.
      createIfMissing: !exists,
      writeBufferSize: memory.writeBufferBytes,
      cacheSize: memory.blockCacheBytes,
      maxFileSize: 4 * 2 ** 20,
    })
    await db.open()
    return new Level(db, memory)
  }

  get(key: Buffer): Buffer | undefined {
    return this.#db.getSync(key)
  }

  /** Copies the record into the next write. */
  put(key: Uint8Array, value: Uint8Array): void {
    this.#batch._put(key, value)
    this.#bytesBeforeTable -= RECORD_OVERHEAD_BYTES + key.length + value.length
  }

  delete(key: Uint8Array): void {
    this.#batch._del(key)
    this.#bytesBeforeTable -= RECORD_OVERHEAD_BYTES + key.length
  }

  /** Always synced: LevelDB does not sync a log that it leaves for a new one, so a later sync would not cover this. */
  async write(): Promise<void> {
    if (this.#bytesBeforeTable < 0) await keepTablesUnmapped(`${this.#db.location}.scratch`)
    await this.#batch._write({ sync: true })
    this.#batch._clear()
  }

  /** The first records of the range; none only if the range is empty. */
  async page(range: KeyRange, limit: number): Promise<[Buffer, Buffer][]> {
    const iterator = this.#db.iterator({ ...range, highWaterMarkBytes: PAGE_BYTES })
    return iterator.nextv(Math.min(limit, PAGE_RECORDS)).finally(() => iterator.close())
  }

  close(): Promise<void> {
    return this.#db.close()
  }
}
