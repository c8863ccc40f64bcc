import { type Shortcuts, Spot } from './cache/shortcuts.ts'
import { keyHashAt } from './file/format.ts'
import type { Segment } from './file/segment.ts'
import type { Place } from './version.ts'

const spot = new Spot()

/** The segments that are in view at one moment, for point reads. */
export class LineUp {
  /** From the oldest to the newest. */
  readonly segments: readonly Segment[]
  readonly #shortcuts: Shortcuts
  readonly #number: number
  readonly #untilMs: number

  constructor(segments: readonly Segment[], shortcuts: Shortcuts) {
    this.segments = segments
    this.#shortcuts = shortcuts
    this.#number = shortcuts.newLineUp()
    this.#untilMs = Math.max(...segments.map(({ untilMs }) => untilMs))
  }

  /** As `Run.find`. */
  find(place: Place): Buffer | undefined {
    const { segments } = this
    const keyHash = keyHashAt(place.view, 0)
    const timeMs = Math.min(place.timeMs, this.#untilMs)
    const isKnown = this.#shortcuts.recall(this.#number, keyHash, timeMs, spot)
    const known = isKnown ? segments[spot.segment].findAt(spot, place) : undefined
    if (known !== undefined) return known
    for (let i = segments.length - 1; i >= 0; i--) {
      const row = segments[i].fromMs <= timeMs ? segments[i].find(place, spot) : undefined
      if (row === undefined) continue
      spot.segment = i
      this.#shortcuts.note(this.#number, keyHash, timeMs, spot)
      return row
    }
    return undefined
  }
}
