import { once } from 'node:events'
import { get as getHttp, type IncomingMessage } from 'node:http'
import { get as getHttps } from 'node:https'
import { Backoff, DEFAULT_RETRY, type RetryPolicy } from '../../../src/support/backoff.ts'
import { badData, messageOf, UpsinkError } from '../../../src/support/errors.ts'
import type { FormatContext, RegistryOptions } from '../options.ts'

const TIMEOUT_MS = 30_000
const MOST_ANSWER_BYTES = 16 * 2 ** 20
const MOST_REFERENCES = 1000
const MOST_RETRY_AFTER_MS = 60_000
/** The registry's own codes for a subject, a version and a schema that it lacks. Any other 404 is not its word. */
const NOT_FOUND_CODES: unknown[] = [40401, 40402, 40403]

interface Registered {
  readonly schema: string
  readonly schemaType?: string
  readonly references?: readonly { readonly subject: string; readonly version: number }[]
}

interface Answer {
  readonly status: number
  readonly body: Partial<Registered> & { readonly error_code?: number }
  readonly retryAfterMs: number
}

/** A client of Confluent's Schema Registry API. */
export class Registry {
  readonly #options: RegistryOptions
  readonly #context: FormatContext
  readonly #retry: RetryPolicy
  /** With no credentials in it, so that it can be shown. */
  readonly #address: string
  readonly #authorization: string | undefined

  constructor(options: RegistryOptions, context: FormatContext, retry = DEFAULT_RETRY) {
    const url = new URL(options.url)
    const { username = decodeURIComponent(url.username), password = decodeURIComponent(url.password) } = options
    const basic = username ? `Basic ${Buffer.from(`${username}:${password}`).toString('base64')}` : undefined
    this.#options = options
    this.#context = context
    this.#retry = retry
    this.#address = url.origin + url.pathname.replace(/\/+$/, '')
    this.#authorization = options.token ? `Bearer ${options.token}` : basic
  }

  /**
   * A schema's text, after those of all that it refers to. It retries through any outage. Throws BAD_DATA only where
   * the registry itself says that there is no such Avro schema, and SOURCE where it refuses this client.
   */
  async schemaTexts(id: number, signal: AbortSignal): Promise<string[]> {
    const texts: string[] = []
    const seen = new Set<string>()
    const visit = async (path: string): Promise<void> => {
      if (seen.has(path)) return
      if (seen.add(path).size > MOST_REFERENCES) throw badData(`it refers to more than ${MOST_REFERENCES} others`)
      const { schema, schemaType = 'AVRO', references } = await this.#fetch(path, signal)
      if (schemaType !== 'AVRO') throw badData(`it is ${schemaType}, and not Avro`)
      for (const { subject, version } of references ?? []) {
        // A version that was deleted softly still serves the schemas that refer to it.
        await visit(`/subjects/${encodeURIComponent(subject)}/versions/${encodeURIComponent(version)}?deleted=true`)
      }
      texts.push(schema)
    }
    await visit(`/schemas/ids/${id}`)
    return texts
  }

  async #fetch(path: string, signal: AbortSignal): Promise<Registered> {
    const backoff = new Backoff(this.#retry)
    for (;;) {
      const answer = await this.#ask(path, signal).catch(messageOf)
      signal.throwIfAborted()
      if (typeof answer !== 'string' && !isOutage(answer)) return this.#interpret(path, answer)
      const [cause, waitMs] = typeof answer === 'string' ? [answer, 0] : [`HTTP ${answer.status}`, answer.retryAfterMs]
      // The first failure, and then ever fewer.
      if (Number.isInteger(Math.log2(backoff.failures + 1))) {
        this.#context.log.warn({ registry: this.#address, cause }, 'Cannot reach the schema registry. Trying again')
      }
      await backoff.wait(signal, waitMs)
    }
  }

  #interpret(path: string, { status, body }: Answer): Registered {
    if (status === 200 && typeof body.schema === 'string') return body as Registered
    if (status === 404 && NOT_FOUND_CODES.includes(body.error_code)) {
      throw badData(`the registry at ${this.#address} has no ${path.replace(/\?.*/, '')}`)
    }
    const advice =
      status === 401 || status === 403
        ? "Check the registry's username and password, or its token"
        : "Check that the registry's url is that of its API"
    throw new UpsinkError('SOURCE', `${this.#address}${path} gave no schema, but HTTP ${status}. ${advice}.`)
  }

  /** Redirects are not followed, so that the credentials go nowhere else. */
  async #ask(path: string, signal: AbortSignal): Promise<Answer> {
    const { ca, cert, key } = this.#options
    const headers = {
      accept: 'application/vnd.schemaregistry.v1+json, application/json',
      ...(this.#authorization && { authorization: this.#authorization }),
    }
    const get = this.#address.startsWith('https:') ? getHttps : getHttp
    const request = get(this.#address + path, { headers, ca, cert, key, signal, agent: false })
    const timer = setTimeout(() => request.destroy(new Error(`no answer in ${TIMEOUT_MS / 1000} seconds`)), TIMEOUT_MS)
    try {
      // Once there is a response, reading it throws whatever goes wrong.
      const [response] = (await once(
        request.on('error', () => {}),
        'response',
      )) as [IncomingMessage]
      const retryAfterMs = Math.min(MOST_RETRY_AFTER_MS, 1000 * Number(response.headers['retry-after']) || 0)
      return { status: response.statusCode ?? 0, body: await readBody(response), retryAfterMs }
    } finally {
      clearTimeout(timer)
    }
  }
}

function isOutage({ status }: Answer): boolean {
  return status >= 500 || status === 408 || status === 429
}

async function readBody(response: IncomingMessage): Promise<Answer['body']> {
  const chunks: Buffer[] = []
  let sizeBytes = 0
  for await (const chunk of response) {
    sizeBytes += chunk.length
    if (sizeBytes > MOST_ANSWER_BYTES) return {}
    chunks.push(chunk)
  }
  try {
    return JSON.parse(Buffer.concat(chunks).toString()) ?? {}
  } catch {
    return {}
  }
}
