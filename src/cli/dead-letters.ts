import { isUtf8 } from 'node:buffer'
import { fromBase64 } from '../changelog/stored-message.ts'
import { DEFAULT_FLOOD_COUNT, type DeadLetter, DeadLetters } from '../pipeline/dead-letters.ts'
import { UpsinkError } from '../support/errors.ts'
import { createLog } from '../support/log.ts'
import { harmlessLines } from './harmless.ts'
import { print, wantsTable } from './output.ts'
import { withStoredReplay } from './stored-replay.ts'
import { type Cells, TextTable } from './text-table.ts'

interface Options {
  readonly config: string
  readonly state?: string
  readonly values?: boolean
  readonly clear?: boolean
  readonly json?: boolean
  readonly table?: boolean
}

/** In a cluster, each shard numbers its own. */
type Letter = DeadLetter & { readonly shard?: number }

export async function deadLetters(sink: string | undefined, options: Options): Promise<void> {
  const { state, config } = options
  if ((sink === undefined) === (state === undefined))
    throw new UpsinkError('CONFIG', "Name a sink, or give a replay's --state.")
  if (state !== undefined) {
    return withStoredReplay(state, async ({ shard, counters }) => {
      const stored = new DeadLetters(shard, counters.value, DEFAULT_FLOOD_COUNT, createLog('silent'))
      await printAll(storedPages(stored), options, (number) => stored.clear(number))
    })
  }
  const path = [sink as string, 'dead-letters']
  await (await import('./service-client.ts')).withSinkOrMap(config, sink, (client) =>
    printAll(parsed(client.pages('GET', path)), options, (number, shard) =>
      client.line('DELETE', path, { 'up-to': number, shard }),
    ),
  )
}

async function* storedPages(stored: DeadLetters): AsyncGenerator<Letter[]> {
  for (
    let page = await stored.pageAfter(0);
    page.length > 0;
    page = await stored.pageAfter(page[page.length - 1].number)
  )
    yield page
}

async function* parsed(pages: AsyncIterable<string[]>): AsyncGenerator<Letter[]> {
  for await (const lines of pages) yield lines.map((line) => JSON.parse(line))
}

async function printAll(
  pages: AsyncIterable<Letter[]>,
  options: Options,
  clear: (upTo: number, shard: number | undefined) => Promise<unknown>,
): Promise<void> {
  const table = wantsTable(options) && !options.values ? new TextTable() : undefined
  const lastByShard = new Map<number | undefined, number>()
  for await (const letters of pages) {
    if (table) await print(table.format(letters.map(cellsOf)))
    else if (!options.values) await print(letters.map((letter) => `${JSON.stringify(readable(letter))}\n`).join(''))
    else {
      const lines = Buffer.concat(letters.map(valueLine))
      await print(process.stdout.isTTY ? harmlessLines(lines.toString()) : lines)
    }
    for (const { shard, number } of letters) lastByShard.set(shard, number)
  }
  if (table && lastByShard.size === 0) process.stderr.write('No dead letters.\n')
  if (options.clear) for (const [shard, last] of lastByShard) await clear(last, shard)
}

function valueLine({ value }: DeadLetter): Buffer {
  const bytes = fromBase64(value ?? null) ?? Buffer.from('null')
  return Buffer.concat([bytes.map((byte) => (byte === 0x0a || byte === 0x0d ? 0x20 : byte)), Buffer.from('\n')])
}

/** Bytes are shown as text where they are text. */
function shown(base64: string | null = null): string | { base64: string } | null {
  const bytes = fromBase64(base64)
  return bytes && (isUtf8(bytes) ? bytes.toString() : { base64: base64 as string })
}

function readable(letter: DeadLetter): object {
  const headers = letter.headers?.map(([name, value]) => [name, shown(value)])
  return { ...letter, key: shown(letter.key), value: shown(letter.value), headers }
}

function cellsOf({ shard, number, time, position, destination, cause, key, value }: Letter): Cells {
  const [keyText, valueText] = [shown(key), shown(value)].map((part) =>
    typeof part === 'string' ? part : JSON.stringify(part),
  )
  return Object.entries({
    NUMBER: shard === undefined ? String(number) : `${shard}/${number}`,
    TIME: time,
    FROM: position ?? `destination ${destination}`,
    CAUSE: cause,
    KEY: keyText,
    VALUE: valueText,
  })
}
