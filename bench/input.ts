import { closeSync, openSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import type { Options } from './options.ts'
import { fingerprint, type Row, type Shape } from './shapes.ts'
import { SPELLINGS, type Spelling } from './spellings.ts'
import { Changelog } from './workloads.ts'

/** As many as topics/Topics.java creates. */
const PARTITIONS = 4
const MESSAGES_A_WRITE = 2000

export interface Input {
  /** Of its topic too. */
  readonly name: string
  readonly file: string
  readonly spelling: Spelling
  readonly schemas: readonly unknown[] | undefined
  readonly count: number
  /** An update holds two. */
  readonly rowImages: number
  /** The fingerprints of the right table's rows. */
  readonly table: ReadonlySet<string>
}

/** Writes a changelog: as lines for the file job, and otherwise as the records that topics/Topics.java loads. */
export function writeInput(dir: string, name: string, options: Options): Input {
  const { shape, job } = options
  const spelling = SPELLINGS[options.format]
  const writer = spelling.writer(shape)
  const changelog = new Changelog(options.workload, shape, options.seed)
  const file = join(dir, name)
  const descriptor = openSync(file, 'w')
  const pending: Buffer[] = []
  const flush = (): void => writeFileSync(descriptor, Buffer.concat(pending.splice(0)))
  let count = 0
  let rowImages = 0
  for (const event of changelog.events(options.messages)) {
    const value = writer.value(event, count++)
    rowImages += event.before && event.after ? 2 : 1
    if (job === 'file') pending.push(Buffer.from(`${value}\n`))
    else {
      // The key is the upstream one, but each sink key keeps to one partition, so that the right table is known.
      const key = { src: (event.after ?? event.before)?.src }
      pending.push(
        record(event.id % PARTITIONS, writer.key?.(key) ?? Buffer.from(JSON.stringify(key)), Buffer.from(value)),
      )
    }
    if (pending.length === MESSAGES_A_WRITE) flush()
  }
  flush()
  closeSync(descriptor)
  const table = new Set<string>()
  for (const row of changelog.table()) table.add(fingerprint(shape, writer.stored?.(row) ?? row))
  return { name, file, spelling, schemas: writer.schemas, count, rowImages, table }
}

function record(partition: number, key: Buffer, value: Buffer): Buffer {
  const head = Buffer.allocUnsafe(12)
  for (const [index, number] of [partition, key.length, value.length].entries()) head.writeInt32BE(number, 4 * index)
  return Buffer.concat([head, key, value])
}

/** Throws unless these JSON lines are exactly the input's table. */
export async function checkTable(
  who: string,
  shape: Shape,
  { table }: Input,
  lines: AsyncIterable<string> | Iterable<string>,
): Promise<void> {
  const right = new Set<string>()
  let count = 0
  for await (const line of lines) {
    if (line === '') continue
    const print = fingerprint(shape, JSON.parse(line) as Row)
    if (table.has(print)) right.add(print)
    count++
  }
  if (right.size === count && count === table.size) return
  throw new Error(`${who} gave a wrong table: ${count} rows, ${right.size} of them right, ${table.size} expected`)
}
