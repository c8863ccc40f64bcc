// The decoding thread's program. It is built on its own, as dist/decoding/worker.js.

import { constants, getPriority, setPriority } from 'node:os'
import { type MessagePort, parentPort } from 'node:worker_threads'
import type { Format } from '../../src/changelog/format.ts'
import type { Order, SchemaWish } from '../../src/pipeline/ahead/orders.ts'
import { ChangePacker } from '../../src/pipeline/ahead/packed-changes.ts'
import { Tray } from '../../src/pipeline/ahead/tray.ts'
import { badData } from '../../src/support/errors.ts'
import { loadFormat } from './catalog.ts'
import type { FormatOptions } from './options.ts'

interface Reader {
  readonly format: Format
  readonly packer: ChangePacker
  /** Those that have come, until the format takes them. */
  readonly schemas: Map<number, readonly string[]>
}

const port = parentPort as MessagePort
const trays: Tray[] = []
const readers = new Map<number, Reader>()
const { signal } = new AbortController()

/** The main thread decodes a message that is refused here, and so logs whatever is to be said of it. */
function refuse(): never {
  throw badData('left to the main thread')
}

async function open(reader: number, options: FormatOptions): Promise<Reader> {
  const schemas: Reader['schemas'] = new Map()
  const schemaTexts = async (id: number): Promise<readonly string[]> => {
    const texts = schemas.get(id)
    if (!schemas.delete(id)) port.postMessage({ reader, id } satisfies SchemaWish)
    return texts ?? refuse()
  }
  const format = await loadFormat(options, { log: { warn: refuse, info: refuse }, schemas: { schemaTexts } })
  return { format, packer: new ChangePacker(), schemas }
}

async function obey(order: Order): Promise<void> {
  if (order.kind === 'tray') trays.push(new Tray(order.memory))
  else if (order.kind === 'open') readers.set(order.reader, await open(order.reader, order.options as FormatOptions))
  else if (order.kind === 'close') readers.delete(order.reader)
  else {
    const { format, packer, schemas } = readers.get(order.reader) as Reader
    if (order.kind === 'schema') schemas.set(order.id, order.texts)
    else await trays[order.tray].decode(format, packer, signal)
  }
}

// It should take only time that nobody else wants. On other systems a priority is the whole process's.
if (process.platform === 'linux') setPriority(Math.min(getPriority() + 10, constants.priority.PRIORITY_LOW))

let last = Promise.resolve()
port.on('message', (order: Order) => {
  last = last.then(() => obey(order))
})
