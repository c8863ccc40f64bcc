// From just before a message is produced until a subscriber has it over HTTP, which is after it became readable.

import { once } from 'node:events'
import { get, type IncomingMessage } from 'node:http'
import { setTimeout as sleep } from 'node:timers/promises'
import type { Figure } from './figure.ts'
import { Bed, median, percentile } from './running-service.ts'

const PER_SECOND = 20_000
const WARM_UP_SECONDS = 10

export function run({ scale }: { scale: number }): Promise<Figure[]> {
  return Bed.with(['orders'], async (bed) => {
    const orders = { source: { topics: ['orders'], format: 'changelog-json' }, key: ['id'], match: 'key' }
    const service = await bed.start('latency', { orders })
    const [events] = (await once(get(`${service.url}/sinks/orders/changes`), 'response')) as [IncomingMessage]
    const [seconds, measuredFromMs] = [Math.ceil(90 * scale), Date.now() + 1000 * WARM_UP_SECONDS]
    const delaysMs: number[] = []
    let rest = ''
    events.setEncoding('utf8').on('data', (chunk) => {
      const [nowMs, text] = [Date.now(), rest + chunk]
      const end = text.lastIndexOf('\n') + 1
      rest = text.slice(end)
      for (const [, sentMs] of text.slice(0, end).matchAll(/"row":\{"sentMs":(\d+)/g))
        if (Number(sentMs) >= measuredFromMs) delaysMs.push(nowMs - Number(sentMs))
    })
    let serial = 0
    const value = (): string =>
      `{"op":"+U","data":{"sentMs":${Date.now()},"id":${(7919 * serial++) % 200_000},"status":"paid","note":"left at the door"}}`
    await bed.produceSteadily('orders', PER_SECOND, WARM_UP_SECONDS + seconds, (count) =>
      Array.from({ length: count }, value),
    )
    await sleep(1000)
    events.destroy()
    await service.stop()
    if (delaysMs.length < 0.95 * PER_SECOND * seconds) throw new Error(`only ${delaysMs.length} changes came`)
    return [
      { name: 'median at 20,000 a second', value: median(delaysMs), unit: 'ms' },
      { name: 'p99', value: percentile(delaysMs, 0.99), unit: 'ms' },
      { name: 'p99.9', value: percentile(delaysMs, 0.999), unit: 'ms' },
    ]
  })
}
