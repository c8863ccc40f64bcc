// Start-up and idling, with one sink and with a hundred.

import { setTimeout as sleep } from 'node:timers/promises'
import type { Figure } from './figure.ts'
import { Bed } from './running-service.ts'

const ROWS_A_SINK = 10_000
/** In the first minute V8 still compiles, and shrinks its heap once. */
const SETTLING_MS = 60_000

export function run({ scale }: { scale: number }): Promise<Figure[]> {
  const topics = Array.from({ length: 100 }, (_, index) => `orders${index}`)
  return Bed.with(topics, async (bed) => {
    const messages = Array.from({ length: ROWS_A_SINK }, (_, id) => ({
      value: `{"op":"+I","data":{"id":${id},"status":"paid"}}`,
    }))
    for (const topic of topics) await bed.producer.send({ topic, messages })
    const figures: Figure[] = []
    for (const count of [1, 100]) {
      const sink = (topic: string): object => ({ source: { topics: [topic], format: 'changelog-json' }, key: ['id'] })
      const sinks = Object.fromEntries(topics.slice(0, count).map((topic) => [topic, sink(topic)]))
      const first = await bed.start(`idle${count}`, sinks)
      await first.stop()
      const service = await bed.start(`idle${count}`, sinks)
      await sleep(SETTLING_MS)
      const [beforeMs, watchedMs] = [service.cpuMs, Math.max(10_000, 60_000 * scale)]
      await sleep(watchedMs)
      figures.push(
        { name: `${count} of 10,000 rows, first start`, value: first.readyAfterMs, unit: 'ms to ready' },
        { name: `${count}, next start`, value: service.readyAfterMs, unit: 'ms to ready' },
        { name: `${count}, idle`, value: (100 * (service.cpuMs - beforeMs)) / watchedMs, unit: '% of a core' },
        { name: `${count}, resident`, value: service.residentMiB, unit: 'MiB' },
      )
      await service.stop()
    }
    return figures
  })
}
