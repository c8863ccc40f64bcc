import type { Intake } from '../pipeline/intake.ts'
import type { Table } from '../pipeline/table.ts'
import { ByteWriter } from '../support/bytes.ts'
import { print } from './output.ts'

const LINE_START = Object.fromEntries(['+I', '+U', '-D'].map((op) => [op, Buffer.from(`{"op":"${op}","data":`)]))

/** Prints what the materializer emits as changelog-json, each change once its commit is durable. */
export class ChangePrinter {
  /** Rejects when standard output fails. */
  printed: Promise<void> = Promise.resolve()
  #lines = new ByteWriter()
  #isFlushPlanned = false

  constructor(table: Table, intake: Intake, onFailure: () => void) {
    const flush = (): void => {
      const lines = this.#lines.written()
      this.#lines = new ByteWriter(lines.length)
      this.#isFlushPlanned = false
      const resume = intake.hold('standard output is behind')
      this.printed = Promise.all([this.printed, table.shard.commit()]).then(() => print(lines))
      this.printed.then(resume, onFailure)
    }
    table.materializer.onEmit = (op, row, start, end) => {
      this.#lines.buffer(LINE_START[op])
      this.#lines.range(row, start, end)
      this.#lines.byte(0x7d)
      this.#lines.byte(0x0a)
      if (!this.#isFlushPlanned) queueMicrotask(flush)
      this.#isFlushPlanned = true
    }
  }
}
