import { Subject } from 'rxjs'
import { expect, it } from 'vitest'
import { planDestinations } from '../../../connectors/destinations.ts'
import { destinationSchema } from '../../../connectors/destinations-config.ts'
import { createFunctionDestination, type Delivery } from '../../../connectors/function/destination.ts'
import { stringifyValue } from '../../../src/changelog/values.ts'
import { destinationConformance } from '../../../src/outbox/conformance/index.ts'
import { UpsinkError } from '../../../src/support/errors.ts'
import { FakeDestination } from '../../outbox/fake-destination.ts'
import { FakeHost, put, remove } from '../../outbox/fake-host.ts'

function open() {
  const tables: Record<string, Map<string, any>> = {}
  const destination = createFunctionDestination(({ table, changes }) => {
    if (changes.some(({ row }) => row?.name === 'bad')) throw new UpsinkError('REJECTED', 'a bad row')
    tables[table] ??= new Map()
    for (const { key, row } of changes)
      row ? tables[table].set(stringifyValue(key), row) : tables[table].delete(stringifyValue(key))
  })
  return { destination, contents: (prefix: string) => [...(tables[`${prefix}conformance`]?.values() ?? [])] }
}

for (const { name, run } of destinationConformance({
  guarantee: 'at-least-once',
  open,
  rejectedRow: { id: 100, name: 'bad' },
})) {
  it(name, run)
}

it('serves a function, an observer and a custom destination from the config', async () => {
  const [calls, events]: Delivery[][] = [[], []]
  const subject = new Subject<Delivery>()
  subject.subscribe((delivery) => events.push(delivery))
  const custom = new FakeDestination()
  const destinations = {
    calls: destinationSchema.parse({
      type: 'function',
      prefix: 'eu_',
      write: async (delivery: Delivery) => {
        if (calls.push(delivery) === 1) throw new Error('not now')
      },
    }),
    events: destinationSchema.parse({ type: 'observer', observer: subject }),
    custom: destinationSchema.parse({ type: 'custom', destination: custom }),
  }
  const host = new FakeHost()
  const outbox = await host.open(
    ...(await planDestinations({ sinks: { orders: { source: {}, destinations } } }, 'orders')),
  )
  await outbox.delivered(host.commit(put(1, 'a'), { put: '{"id":9007199254740993}' }))
  await outbox.delivered(host.commit(remove(1)))

  expect(calls.map(({ table, sequence }) => `${table} ${sequence}`)).toEqual([
    'eu_orders 1',
    'eu_orders 1',
    'eu_orders 2',
  ])
  expect(events.flatMap(({ changes }) => changes)).toEqual([
    { key: { id: 1 }, row: { id: 1, v: 'a' } },
    { key: { id: 9007199254740993n }, row: { id: 9007199254740993n } },
    { key: { id: 1 }, previous: { id: 1, v: 'a' } },
  ])
  expect([custom.contents(), outbox.status().custom.qos]).toEqual([host.contents(), 'exactly-once'])
})
