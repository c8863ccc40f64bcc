import { existsSync } from 'node:fs'
import type { Logger } from 'pino'
import type { MessageBatch, Positions, Source, SourceStart } from '../../src/pipeline/source.ts'
import { UpsinkError } from '../../src/support/errors.ts'
import { Partitions } from './file-message.ts'
import { FileReader } from './file-reader.ts'
import { findInput, type Input } from './input.ts'
import type { FileContext } from './lines.ts'
import { type FilePosition, storedPosition } from './position.ts'
import { continues, resume } from './resume.ts'

export interface FileSourceOptions {
  /** Read one after another. `-` is standard input. */
  readonly paths: readonly string[]
  readonly log: Pick<Logger, 'info'>
  /** Takes the schemas of each recording, before any of its messages. */
  readonly onSchemas?: FileContext['onSchemas']
}

/** Reads a message a line, recordings, or the dumps of `kcat -J` and `kafka-console-consumer`. */
export function createFileSource(options: FileSourceOptions): Source {
  return new FileSource(options)
}

/** Keeps files' positions apart from those of any other source that has used the state. */
const PREFIX = 'file:'

class FileSource implements Source {
  readonly #options: FileSourceOptions
  readonly #context: FileContext
  /** By the name of their position, in the order given. */
  #inputs = new Map<string, Input>()
  #unread: string[] = []
  #stored: Record<string, unknown> = {}
  /** Old names of files that have moved. Each batch clears them, so that they go when the new name comes. */
  readonly #formerNames = new Map<string, string>()
  #current: { name: string; reader: FileReader } | undefined
  #signal = AbortSignal.abort()

  constructor(options: FileSourceOptions) {
    this.#options = options
    this.#context = { partitions: new Partitions(), onSchemas: options.onSchemas ?? (() => undefined) }
  }

  async checkRebuild(): Promise<void> {
    await this.#findInputs()
  }

  async open({ positions }: SourceStart, signal: AbortSignal): Promise<void> {
    this.#signal = signal
    this.#stored = { ...positions }
    this.#inputs = await this.#findInputs()
    this.#unread = [...this.#inputs.keys()]
    for (const [name, input] of this.#inputs) await this.#followMove(name, input)
  }

  async next(): Promise<MessageBatch | undefined> {
    for (;;) {
      this.#signal.throwIfAborted()
      this.#current ??= await this.#openNext()
      if (!this.#current) return undefined
      const { name, reader } = this.#current
      const batch = await reader.next()
      if (batch) {
        const formerName = this.#formerNames.get(name)
        const cleared = formerName === undefined ? {} : { [formerName]: null }
        const positionsAfter = (count: number): Positions => ({ ...cleared, [name]: batch.positionAfter(count) })
        return { messages: batch.messages, sizeBytes: batch.sizeBytes, positionsAfter }
      }
      reader.close()
      this.#current = undefined
    }
  }

  async markEnd(): Promise<(positions: Positions) => boolean> {
    return (positions) =>
      [...this.#inputs].every(([name, input]) => {
        const position = storedPosition(positions[name])
        // Only a position from this run can say that a pipe has ended.
        return isAtEnd(input, position) && (input.stamp !== undefined || position !== this.#stored[name])
      })
  }

  lag(positions: Positions): number | undefined {
    let leftBytes = 0
    for (const [name, { sizeBytes }] of this.#inputs) {
      if (sizeBytes === undefined) return undefined
      leftBytes += Math.max(0, sizeBytes - (storedPosition(positions[name])?.fileBytes ?? 0))
    }
    return leftBytes
  }

  committed(): void {}

  async close(): Promise<void> {
    this.#current?.reader.close()
  }

  async #findInputs(): Promise<Map<string, Input>> {
    const { paths } = this.#options
    if (paths.indexOf('-') !== paths.lastIndexOf('-')) {
      throw new UpsinkError('CONFIG', 'Standard input can be read only once: name "-" one time.')
    }
    const inputs = new Map<string, Input>()
    for (const path of paths) {
      const input = await findInput(path)
      let name = PREFIX + input.identity
      for (let turn = 2; inputs.has(name); turn++) name = `${turn}:${PREFIX}${input.identity}`
      inputs.set(name, input)
    }
    return inputs
  }

  /** A file that was renamed, or moved along with the state, must not be applied a second time. */
  async #followMove(name: string, input: Input): Promise<void> {
    if (this.#stored[name] || input.stamp === undefined) return
    for (const [formerName, stored] of Object.entries(this.#stored)) {
      if (!formerName.startsWith(PREFIX) || existsSync(formerName.slice(PREFIX.length))) continue
      const position = storedPosition(stored)
      if (!position?.stamp || !(await continues(input, position, this.#signal))) continue
      this.#stored[name] = position
      this.#stored[formerName] = null
      this.#formerNames.set(name, formerName)
      return
    }
  }

  async #openNext(): Promise<{ name: string; reader: FileReader } | undefined> {
    for (let name = this.#unread.shift(); name !== undefined; name = this.#unread.shift()) {
      const input = this.#inputs.get(name) as Input
      const stored = storedPosition(this.#stored[name])
      if (input.stamp !== undefined && isAtEnd(input, stored) && !this.#formerNames.has(name)) {
        this.#options.log.info({ file: input.label }, 'The state already holds all of this file')
        continue
      }
      const resumed = await resume(input, stored, this.#signal)
      if (resumed.position === stored) {
        this.#options.log.info({ file: input.label, afterLine: stored.lines }, 'Going on where the last run stopped')
      }
      return { name, reader: new FileReader(input, resumed, this.#context) }
    }
    return undefined
  }
}

function isAtEnd(input: Input, position: FilePosition | undefined): boolean {
  return position?.isAtEnd === true && position.stamp === input.stamp
}
