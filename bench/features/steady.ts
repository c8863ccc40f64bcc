// An hour of updates over a fixed set of keys, with a map, segments and a destination: memory and disk must stay flat.

import type { Figure } from './figure.ts'
import { Bed } from './running-service.ts'

const PER_SECOND = 2000
const KEYS = 50_000
const STAGES = 6

export function run({ scale }: { scale: number }): Promise<Figure[]> {
  return Bed.with(['orders'], async (bed) => {
    const seconds = Math.ceil((3600 * scale) / STAGES)
    const service = await bed.start('steady', {
      orders: {
        source: { topics: ['orders'], format: 'changelog-json' },
        key: ['id'],
        match: 'key',
        map: { indexes: { amount: { ordered: true } } },
        segments: { retention: `${Math.ceil(seconds / 2)}s` },
        destinations: { latest: { type: 'kafka', topic: 'latest' } },
      },
    })
    let serial = 0
    const value = (): string =>
      `{"op":"+U","data":{"id":${(7919 * serial) % KEYS},"amount":${serial++},"note":"left at the door"}}`
    const figures: Figure[] = []
    for (let stage = 1; stage <= STAGES; stage++) {
      const peak = { residentMiB: 0, diskMiB: 0 }
      const watch = setInterval(() => {
        peak.residentMiB = Math.max(peak.residentMiB, service.residentMiB)
        peak.diskMiB = Math.max(peak.diskMiB, service.diskMiB)
      }, 1000)
      await bed.produceSteadily('orders', PER_SECOND, seconds, (count) => Array.from({ length: count }, value))
      clearInterval(watch)
      figures.push(
        { name: `peak memory until ${stage * seconds} s`, value: peak.residentMiB, unit: 'MiB' },
        { name: `peak disk until ${stage * seconds} s`, value: peak.diskMiB, unit: 'MiB' },
      )
    }
    await service.stop()
    return figures
  })
}
