import { Worker } from 'node:worker_threads'
import type { Logger } from 'pino'
import type { Change } from '../../changelog/change.ts'
import type { Format, FormatRecipe } from '../../changelog/format.ts'
import type { Message } from '../../changelog/message.ts'
import type { MemoryBudget, MemoryUser } from '../../state/memory-budget.ts'
import { messageOf } from '../../support/errors.ts'
import type { Order, SchemaWish } from './orders.ts'
import { ChangeUnpacker, NOT_PACKED } from './packed-changes.ts'
import { Tray } from './tray.ts'

const MIB = 2 ** 20
const MOST_TRAYS = 8
const IDLE_MS = 10_000
/** Its heap, its code, its trays and the batches that wait. */
const THREAD_BYTES = 64 * MIB
/** The caches need memory more, so it starts only with plenty free, and ends before they would have to evict. */
const STARTING_ROOM_BYTES = 160 * MIB
const LEAST_ROOM_BYTES = 32 * MIB

/** What the other thread has decoded of one batch. */
export class DecodedAhead {
  /** Whether the batch's turn came before the other thread had begun on it. */
  wasTooLate = false
  #tray: Tray | undefined
  readonly #unpacker: ChangeUnpacker

  constructor(tray: Tray, unpacker: ChangeUnpacker) {
    this.#tray = tray
    this.#unpacker = unpacker
  }

  /** As the format's `decode`, for the batch's message at this index. */
  decode(index: number, format: Format, message: Message, changes: Change[]): void {
    // The other thread is better off starting on the next batch than racing for this one.
    if (this.#tray?.isReady(index) === false) {
      this.wasTooLate = index === 0
      this.drop()
    }
    const tray = this.#tray
    const start = tray === undefined ? NOT_PACKED : tray.startOf(index)
    if (start !== NOT_PACKED && this.#unpacker.unpack((tray as Tray).outputOf(index), start, message, changes)) return
    try {
      format.decode(message, changes)
    } finally {
      this.#unpacker.learn(changes)
    }
  }

  drop(): void {
    this.#tray?.drop()
    this.#tray = undefined
  }
}

/** What a sink lends the thread. */
export interface Host {
  readonly budget: MemoryBudget
  readonly log: Pick<Logger, 'warn'>
}

interface Reader {
  readonly number: number
  readonly unpacker: ChangeUnpacker
}

/** One worker, from its start until it has been idle for a while or memory is short. */
class Shift implements MemoryUser {
  readonly sizeBytes = THREAD_BYTES
  readonly #worker: Worker
  readonly #trays: Tray[] = []
  readonly #readers = new Map<FormatRecipe, Reader>()
  readonly #budgets = new Set<MemoryBudget>()
  readonly #idle: NodeJS.Timeout
  readonly #onEnd: (error?: unknown) => void
  #readerCount = 0
  #hasEnded = false

  constructor(script: URL, onEnd: (error?: unknown) => void) {
    this.#onEnd = onEnd
    // The host's own flags and preloads are not meant for this thread.
    this.#worker = new Worker(script, { execArgv: [], env: {}, resourceLimits: { maxYoungGenerationSizeMb: 12 } })
    this.#worker.on('message', (wish: SchemaWish) => this.#answer(wish)).on('error', (error) => this.end(error))
    this.#worker.unref()
    this.#idle = setTimeout(() => this.end(), IDLE_MS).unref()
  }

  /** Only the first call counts: a worker may fail while it is being ended, when the next one has started. */
  end(error?: unknown): void {
    if (this.#hasEnded) return
    this.#hasEnded = true
    clearTimeout(this.#idle)
    for (const budget of this.#budgets) budget.leave(this)
    void this.#worker.terminate()
    this.#onEnd(error)
  }

  async shrink(): Promise<void> {
    this.end()
  }

  offer(recipe: FormatRecipe, messages: readonly Message[], budget: MemoryBudget): DecodedAhead | undefined {
    const tray = this.#trays.find(({ isFree }) => isFree) ?? this.#addTray()
    if (!tray) return undefined
    const { number, unpacker } = this.#readers.get(recipe) ?? this.#open(recipe, budget)
    this.#idle.refresh()
    tray.load(messages)
    this.#tell({ kind: 'decode', reader: number, tray: this.#trays.indexOf(tray) })
    return new DecodedAhead(tray, unpacker)
  }

  forget(recipe: FormatRecipe): void {
    const reader = this.#readers.get(recipe)
    if (reader) this.#tell({ kind: 'close', reader: reader.number })
    this.#readers.delete(recipe)
  }

  #addTray(): Tray | undefined {
    if (this.#trays.length === MOST_TRAYS) return undefined
    const tray = new Tray()
    this.#trays.push(tray)
    this.#tell({ kind: 'tray', memory: tray.memory })
    return tray
  }

  #open(recipe: FormatRecipe, budget: MemoryBudget): Reader {
    const reader = { number: this.#readerCount++, unpacker: new ChangeUnpacker() }
    this.#tell({ kind: 'open', reader: reader.number, options: recipe.options })
    this.#readers.set(recipe, reader)
    this.#budgets.add(budget)
    budget.join(this)
    return reader
  }

  #answer({ reader, id }: SchemaWish): void {
    for (const [recipe, { number }] of this.#readers) {
      const texts = number === reader ? recipe.schemaTexts(id) : undefined
      if (texts) this.#tell({ kind: 'schema', reader, id, texts })
    }
  }

  #tell(order: Order): void {
    this.#worker.postMessage(order)
  }
}

/**
 * A second thread that decodes batches before their turn. Nothing ever waits for it: the main thread takes what is
 * ready and decodes the rest itself, bad messages included. So it may be slow, fail or be missing, and only speed is lost.
 */
export class DecodingThread {
  readonly #findScript: () => URL
  #shift: Shift | undefined
  #hasFailed = false

  /** In both builds this module lies one folder down in `dist`. A program that bundles the library has no such file. */
  constructor(findScript = () => new URL('../decoding/worker.js', import.meta.url)) {
    this.#findScript = findScript
  }

  /** Starts the thread if need be. Gives undefined if it is busy or has no room. The caller must drop what it gets. */
  offer(recipe: FormatRecipe, messages: readonly Message[], { budget, log }: Host): DecodedAhead | undefined {
    if (budget.roomBytes < LEAST_ROOM_BYTES) this.#shift?.end()
    if (this.#hasFailed || (!this.#shift && budget.roomBytes < STARTING_ROOM_BYTES)) return undefined
    try {
      this.#shift ??= new Shift(this.#findScript(), (error) => this.#onEnd(error, log))
      return this.#shift.offer(recipe, messages, budget)
    } catch (error) {
      // Node's permission model, for one, may forbid threads.
      if (this.#shift) this.#shift.end(error)
      else this.#onEnd(error, log)
      return undefined
    }
  }

  forget(recipe: FormatRecipe): void {
    this.#shift?.forget(recipe)
  }

  #onEnd(error: unknown, log: Host['log']): void {
    this.#shift = undefined
    if (error === undefined) return
    this.#hasFailed = true
    log.warn({ cause: messageOf(error) }, 'The decoding thread failed. Nothing is lost, but catching up is slower')
  }
}
