import { createReadStream, createWriteStream, existsSync } from 'node:fs'
import { mkdtemp, rename, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { dirname, join } from 'node:path'
import { PassThrough } from 'node:stream'
import { pipeline } from 'node:stream/promises'
import { createGzip } from 'node:zlib'
import { headLine, messageLine, type RecordedSchemas } from '../../connectors/file/recording.ts'
import { schemaIdsIn } from '../../connectors/formats/avro/schema-cache.ts'
import { readSource } from '../pipeline/read-source.ts'
import { hasCode, messageOf, UpsinkError } from '../support/errors.ts'
import { createLog } from '../support/log.ts'
import { print, stopSignal } from './output.ts'
import { type Input, type InputFlags, openInput } from './replay-input.ts'

interface Options extends InputFlags {
  readonly output?: string
  readonly force?: boolean
  readonly limit?: number
  readonly schemas: boolean
}

const log = createLog('info')

/** The head holds the schemas of all the messages, so these wait in a draft. A file appears only when it is whole. */
export async function record(topics: string[], options: Options): Promise<void> {
  const path = options.output === '-' ? undefined : options.output
  if (path !== undefined && !options.force && existsSync(path))
    throw new UpsinkError('CONFIG', `${path} is already there. Add --force to replace it.`)
  if (topics.length === 0 && options.config === undefined)
    throw new UpsinkError('CONFIG', 'Name the topics to record, or give -c with a config whose sink reads them.')
  const signal = stopSignal()
  const input = await openInput([], { ...options, topic: topics.length > 0 ? topics : undefined, live: true }, log)
  const drafts = await mkdtemp(join(path === undefined ? tmpdir() : dirname(path), '.upsink-record-')).catch(
    (error) => {
      throw new UpsinkError('CONFIG', `Cannot write ${path ?? 'a draft'}: ${messageOf(error)}`)
    },
  )
  try {
    const [body, whole] = [join(drafts, 'messages'), join(drafts, 'recording')]
    const recorder = new Recorder(input, options, signal)
    await pipeline(recorder.lines(), createWriteStream(body))
    const content = (async function* () {
      yield headLine(recorder.schemas)
      yield* createReadStream(body)
    })()
    if (path === undefined) for await (const chunk of content) await print(chunk)
    else {
      const packer = path.endsWith('.gz') ? createGzip() : new PassThrough()
      await pipeline(content, packer, createWriteStream(whole, { flush: true }))
      await rename(whole, path)
    }
    log.info({ messages: recorder.count, schemas: Object.keys(recorder.schemas).length, file: path }, 'recorded')
  } catch (error) {
    throw signal.aborted ? signal.reason : error
  } finally {
    await rm(drafts, { recursive: true, force: true })
  }
}

class Recorder {
  readonly schemas: Record<string, RecordedSchemas[string]> = {}
  count = 0
  readonly #input: Input
  readonly #options: Options
  readonly #signal: AbortSignal

  constructor(input: Input, options: Options, signal: AbortSignal) {
    this.#input = input
    this.#options = options
    this.#signal = signal
  }

  async *lines(): AsyncGenerator<string> {
    const { limit = Number.POSITIVE_INFINITY, schemas: wantsSchemas } = this.#options
    for await (const batch of readSource(this.#input.source, this.#signal)) {
      const messages = batch.slice(0, limit - this.count)
      for (const id of wantsSchemas ? schemaIdsIn(messages) : []) this.schemas[id] ??= await this.#fetchSchema(id)
      this.count += messages.length
      yield messages.map(messageLine).join('')
      if (this.count === limit) return
    }
  }

  async #fetchSchema(id: number): Promise<RecordedSchemas[string]> {
    try {
      return await this.#input.schemas.schemaTexts(id, this.#signal)
    } catch (error) {
      if (hasCode(error, 'CONFIG'))
        throw new UpsinkError('CONFIG', `${error.message} To record the bytes alone, add --no-schemas.`)
      if (!hasCode(error, 'BAD_DATA')) throw error
      log.warn({ id, cause: error.message }, 'no schema was recorded for this id, so its messages replay as bad data')
      return error.message
    }
  }
}
