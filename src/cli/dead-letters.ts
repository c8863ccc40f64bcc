import { isUtf8 } from 'node:buffer'
import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { fromBase64 } from '../changelog/stored-message.ts'
import { newCounters } from '../materializer/counters.ts'
import { DEFAULT_FLOOD_COUNT, type DeadLetter, DeadLetters } from '../pipeline/dead-letters.ts'
import { DEFAULT_BUDGET_BYTES } from '../state/memory-budget.ts'
import { Shard } from '../state/shard.ts'
import { UpsinkError } from '../support/errors.ts'
import { createLog } from '../support/log.ts'
import { print } from './output.ts'
import { REPLAY_FOLDER, withReplayShard } from './replay-state.ts'
import { withService } from './service-client.ts'

interface Options {
  readonly config: string
  readonly state?: string
  readonly values?: boolean
  readonly clear?: boolean
}

export async function deadLetters(sink: string | undefined, options: Options): Promise<void> {
  const { state, config } = options
  if ((sink === undefined) === (state === undefined))
    throw new UpsinkError('CONFIG', "Name a sink, or give a replay's --state.")
  if (state !== undefined) {
    if (!existsSync(join(state, REPLAY_FOLDER))) throw new UpsinkError('CONFIG', `${state} holds no replay's state.`)
    return withReplayShard(state, DEFAULT_BUDGET_BYTES, false, async (shardOptions) => {
      const shard = await Shard.open(shardOptions)
      const counters = shard.documents.open('counters', newCounters()).value
      const stored = new DeadLetters(shard, counters, DEFAULT_FLOOD_COUNT, createLog('silent'))
      await printAll(stored.list(), options, (number) => stored.clear(number)).finally(() => shard.close())
    })
  }
  const path = [sink as string, 'dead-letters']
  await withService(config, sink, (client) =>
    printAll(parsed(client.lines('GET', path)), options, (number) =>
      client.call('DELETE', path, { 'up-to': String(number) }),
    ),
  )
}

async function* parsed(lines: AsyncIterable<string>): AsyncGenerator<DeadLetter> {
  for await (const line of lines) yield JSON.parse(line)
}

async function printAll(
  letters: AsyncIterable<DeadLetter>,
  options: Options,
  clear: (upTo: number) => Promise<unknown>,
): Promise<void> {
  let last = 0
  for await (const letter of letters) {
    await print(options.values ? valueLine(letter) : `${JSON.stringify(readable(letter))}\n`)
    last = letter.number
  }
  if (options.clear) await clear(last)
}

function valueLine({ value }: DeadLetter): Buffer {
  const bytes = fromBase64(value ?? null) ?? Buffer.from('null')
  return Buffer.concat([bytes.map((byte) => (byte === 0x0a || byte === 0x0d ? 0x20 : byte)), Buffer.from('\n')])
}

/** Bytes are shown as text where they are text. */
function readable(letter: DeadLetter): object {
  const shown = (base64: string | null = null): string | { base64: string } | null => {
    const bytes = fromBase64(base64)
    return bytes && (isUtf8(bytes) ? bytes.toString() : { base64: base64 as string })
  }
  const headers = letter.headers?.map(([name, value]) => [name, shown(value)])
  return { ...letter, key: shown(letter.key), value: shown(letter.value), headers }
}
