import uPlot from 'uplot'
import { byId, count, show } from './elements.ts'

const LEAST_SPAN_SECONDS = 30
const compact = new Intl.NumberFormat('en-US', { notation: 'compact', maximumSignificantDigits: 3 })

function color(name: string, opacity = ''): () => string {
  return () => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`) + opacity
}

/** One figure over time. Its heading has the latest value, or the one under the pointer. */
export class Plot {
  readonly #plot: uPlot
  readonly #id: string

  constructor(id: string, colorName: string) {
    this.#id = id
    const box = byId(id)
    const axis = { stroke: color('quiet'), font: '11px system-ui', ticks: { show: false } }
    const options: uPlot.Options = {
      width: box.clientWidth,
      height: box.clientHeight,
      legend: { show: false },
      cursor: { y: false, drag: { x: false, y: false } },
      scales: {
        x: { range: ({ data: [seconds] }) => timeRange(seconds[0], seconds[seconds.length - 1]) },
        y: {
          range: (_, _least, most) => [-0.02, 1.1].map((share) => share * Math.max(most ?? 0, 4)) as [number, number],
        },
      },
      axes: [
        { ...axis, size: 24, space: 90, grid: { show: false }, values: (_, ticks) => ticks.map(clockTime) },
        {
          ...axis,
          size: 44,
          grid: { stroke: color('line'), width: 1 },
          values: (_, ticks) => ticks.map((tick) => compact.format(tick)),
        },
      ],
      series: [{}, { stroke: color(colorName), fill: color(colorName, '1c'), width: 2, points: { show: false } }],
      hooks: { setCursor: [() => this.#showValue()] },
    }
    this.#plot = new uPlot(options, [[], []], box)
    new ResizeObserver(() => this.#plot.setSize({ width: box.clientWidth, height: box.clientHeight })).observe(box)
  }

  draw(seconds: number[], values: (number | null)[]): void {
    this.#plot.setData([seconds, values])
    this.#showValue()
  }

  #showValue(): void {
    const { cursor, data } = this.#plot
    show(`${this.#id}-now`, count(data[1][cursor.idx ?? data[1].length - 1]))
  }
}

function timeRange(first = Date.now() / 1000, last = first): [number, number] {
  return [Math.min(first, last - LEAST_SPAN_SECONDS), last]
}

function clockTime(second: number): string {
  return new Date(1000 * second).toLocaleTimeString('sv')
}
