// `upsink replay` of the cdc workload, with each format, strategy and shape of row in turn. Every table is checked.

import { SHAPES } from '../shapes.ts'
import { SPELLINGS } from '../spellings.ts'
import { Stage } from '../stage.ts'
import { runUpsink } from '../upsink.ts'
import { type Figure, rateFigure } from './figure.ts'

const MESSAGES = 1_000_000
const VARIANTS = [
  ...Object.entries(SPELLINGS).flatMap(([name, { jobs }]) => (jobs.includes('file') ? [`--format ${name}`] : [])),
  ...['LEGACY', 'VALUE', 'MAP'].map((name) => `--strategy ${name}`),
  '--match key',
  ...Object.keys(SHAPES).flatMap((name) => (name === 'orders' ? [] : [`--shape ${name}`])),
]

export async function run({ scale }: { scale: number }): Promise<Figure[]> {
  const figures: Figure[] = []
  for (const variant of VARIANTS) {
    await Stage.with(`file cdc --messages ${Math.ceil(MESSAGES * scale)} ${variant}`, async (stage) => {
      const input = await stage.addInput('input')
      figures.push(rateFigure(variant, input.count, await runUpsink(stage, input)))
    })
  }
  return figures
}
