// The command's start: a replay of three lines, beside a Node that does nothing.

import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { measure } from '../processes.ts'
import type { Figure } from './figure.ts'
import { BIN, median } from './running-service.ts'

export async function run({ scale }: { scale: number }): Promise<Figure[]> {
  const dir = mkdtempSync(join(tmpdir(), 'upsink-bench-'))
  const [path, count] = [join(dir, 'orders.jsonl'), Math.ceil(3 * scale)]
  writeFileSync(path, Array.from({ length: count }, (_, id) => `{"op":"+I","data":{"id":${id}}}\n`).join(''))
  const [own, bare]: number[][] = [[], []]
  for (let run = 0; run < 15; run++) {
    const { durationMs, printed } = await measure(process.execPath, [
      BIN,
      'replay',
      path,
      '--key',
      'id',
      '--match',
      'row',
    ])
    if (printed.split('\n').length !== count + 1) throw new Error('upsink gave a wrong table')
    own.push(durationMs)
    bare.push((await measure(process.execPath, ['-e', ''])).durationMs)
  }
  rmSync(dir, { recursive: true })
  return [
    { name: `${count} lines`, value: median(own), unit: 'ms', peer: { name: 'an empty script', value: median(bare) } },
  ]
}
