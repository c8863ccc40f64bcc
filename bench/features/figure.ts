import type { Timing } from '../processes.ts'

/** One line of a feature's report. */
export interface Figure {
  readonly name: string
  readonly value: number
  readonly unit: string
  /** What another program did with the same work in the same run, in the same unit. */
  readonly peer?: { readonly name: string; readonly value: number }
}

/** Of a whole process, from its start. */
export function rateFigure(name: string, count: number, { durationMs, peakMiB }: Timing, what = 'messages'): Figure {
  return { name, value: (1000 * count) / durationMs, unit: `${what}/s in ${peakMiB} MiB` }
}

export interface Feature {
  /** A scale of 1 is the size that docs/performance.md gives figures for. */
  run(options: { readonly scale: number }): Promise<Figure[]>
}
