/** One line of a feature's report. */
export interface Figure {
  readonly name: string
  readonly value: number
  readonly unit: string
  /** What another program did with the same work in the same run, in the same unit. */
  readonly peer?: { readonly name: string; readonly value: number }
}

export interface Feature {
  /** A scale of 1 is the size that docs/performance.md gives figures for. */
  run(options: { readonly scale: number }): Promise<Figure[]>
}
