import { describe, expect, it } from 'vitest'
import { parse } from 'yaml'
import { planDestinations } from '../../connectors/destinations.ts'
import { checkForwarding, destinationSchema, forwardingSchema } from '../../connectors/destinations-config.ts'

function configOf(yaml: string) {
  const { forwarding = {}, ...sinks } = parse(yaml)
  const sinkOf = (name: string) => ({
    source: { topics: [`shop.${name}`] },
    key: ['id', 'region'],
    destinations: Object.fromEntries(
      Object.entries(sinks[name] ?? {}).map(([key, given]) => [key, destinationSchema.parse(given)]),
    ),
  })
  return {
    kafka: { brokers: ['here:9092'], group: 'upsink', 'client-id': 'upsink' },
    forwarding: forwardingSchema.parse(forwarding),
    sinks: { orders: sinkOf('orders'), users: sinkOf('users') },
  }
}

describe('plans', () => {
  it('give each destination the best that it can, no expiry and one lane by default', async () => {
    const config = configOf(`orders:
      latest: { type: kafka, topic: orders.latest }
      warehouse: { type: postgres, url: "postgres://me:SECRET@db/shop?password=SECRET", table: orders }
      hook: { type: http, url: "https://api/SECRET" }`)
    const plans = await planDestinations(config, 'orders')
    expect(checkForwarding(config)).toEqual([])
    expect(plans.map(({ qos }) => qos)).toEqual(['exactly-once', 'exactly-once', 'at-least-once'])
    for (const plan of plans)
      expect(plan).toMatchObject({ terms: { prefix: '', defaultTtlMs: -1 }, lingerMs: 0, onError: 'stop' })
    expect(JSON.stringify(plans)).not.toContain('SECRET')
    expect(await planDestinations(config, 'users')).toEqual([])
  })

  it("take a group's destinations and options, for all sinks or for those it names", async () => {
    const config = configOf(`forwarding:
      placement: per-jvm
      contexts: { dwh: { type: postgres, url: "postgres://db/shop" } }
      error-handling: { park: { on-expiry: redirect, redirect-to: { type: http, url: "http://parking" } } }
      groups:
        all:
          { context: dwh, error-handling: park, prefix: mirror_, ttl: { default: 1m, override: true }, quota: 1MB,
            retry: { base: 1s, multiplier: 3, jitter: 0 }, window: { count: 5, linger: 2s }, routing: path-service,
            destinations: { warehouse: { type: postgres, retry: { max: 1m }, window: { bytes: 1KiB }, lanes: 3,
              unit-of-order: [region], placement: per-member, qos: at-most-once } } }
        some: { sinks: [users], placement: per-member, destinations: { hook: { type: http, url: "http://api" } } }`)
    expect(checkForwarding(config)).toEqual([])
    const [orders, users] = [await planDestinations(config, 'orders'), await planDestinations(config, 'users')]
    expect(orders).toMatchObject([
      {
        name: 'warehouse',
        address: 'postgres://db:5432/shop',
        target: expect.stringContaining('orders'),
        qos: 'at-most-once',
        terms: {
          prefix: 'mirror_',
          defaultTtlMs: 60_000,
          overridesTtl: true,
          onExpiry: 'redirect',
          errorHandling: 'park',
        },
        retry: { baseMs: 1000, multiplier: 3, maxMs: 60_000, jitter: 0 },
        batch: { count: 5, bytes: 1024 },
        lingerMs: 2000,
        lanes: 3,
        unitOfOrder: ['region'],
        routing: 'path-service',
        placement: 'per-jvm',
        placementOverride: 'forwarding.placement',
        quotaBytes: 1e6,
      },
    ])
    expect(orders[0].redirects.get('park')?.endpoints).toEqual([expect.stringContaining('http://parking')])
    expect(users[1]).toMatchObject({
      name: 'hook',
      placement: 'per-member',
      placementOverride: 'forwarding.groups.some.placement',
    })
    expect(3 * users[1].memoryBytes).toBeLessThanOrEqual(48 * 2 ** 20)
  })
})

describe('checkForwarding', () => {
  const own = 'sinks.orders.destinations.a'
  it.each([
    ['orders: { a: { type: postgres, context: constructor } }', `${own}.context`, /no context named constructor/],
    ['orders: { a: { type: postgres } }', own, /give url/],
    ['orders: { a: { type: kafka, error-handling: x } }', `${own}.error-handling`, /no error handling/],
    ['orders: { a: { type: http, url: "http://a", qos: exactly-once } }', `${own}.qos`, /at-least-once at best/],
    ['orders: { a: { type: kafka, unit-of-order: [id, name] } }', `${own}.unit-of-order.1`, /not a key column/],
    ['orders: { a: { type: kafka, prefix: shop. } }', own, /its own output/],
    ['orders: { a: { type: kafka, prefix: "a b" } }', own, /not a name/],
    ['orders: { a: { type: kafka, topic: upsink.marks } }', own, /marks topic/],
    [`orders: { a: { type: postgres, url: "postgres://a/b", prefix: ${'x'.repeat(60)} } }`, own, /63 bytes/],
    [
      'orders: { a: { type: postgres, url: "postgres://me@a/b", table: t } }\nusers: { b: { type: postgres, url: "postgresql://a:5432/b", table: public.t } }',
      'sinks.users.destinations.b',
      /orders already writes there/,
    ],
    [
      'forwarding: { groups: { g: { destinations: { a: { type: kafka, topic: t } } } } }',
      'forwarding.groups.g.destinations.a',
      /one writer/,
    ],
    ['forwarding: { groups: { g: { sinks: [order], destinations: {} } } }', 'forwarding.groups.g.sinks.0', /no sink/],
    [
      'forwarding: { groups: { g: { context: x, destinations: { a: { type: kafka } } } } }',
      'forwarding.groups.g.context',
      /no context/,
    ],
    [
      'orders: { a: { type: kafka, topic: t } }\nforwarding: { groups: { g: { destinations: { a: { type: kafka } } } } }',
      'forwarding.groups.g.destinations.a',
      /another destination of this name/,
    ],
    [
      'orders: { a: { type: kafka, context: c } }\nforwarding: { contexts: { c: { type: http, url: "http://a" } } }',
      `${own}.context`,
      /cannot use a http context/,
    ],
    [
      'orders: { a: { type: http, url: "http://b", context: c } }\nforwarding: { contexts: { c: { type: http, url: "http://a" } } }',
      `${own}.url`,
      /not both/,
    ],
    [
      'forwarding: { error-handling: { e: { on-expiry: redirect, redirect-to: { type: postgres } } } }',
      'forwarding.error-handling.e.redirect-to',
      /give url/,
    ],
  ])('refuses %s', (yaml, path, message) => {
    const problems = checkForwarding(configOf(yaml)).map((problem) => ({ ...problem, path: problem.path.join('.') }))
    expect(problems).toEqual([{ path, message: expect.stringMatching(message) }])
  })

  it("lets a topic on another cluster have the source's name", () => {
    const yaml =
      'orders: { a: { type: kafka, topic: shop.orders, context: dr } }\nforwarding: { contexts: { dr: { type: kafka, brokers: ["there:9092"] } } }'
    expect(checkForwarding(configOf(yaml))).toEqual([])
  })
})

it.each([
  { type: 'postgres', url: 'mysql://me:SECRET@a/b' },
  { type: 'http', url: [] },
  { type: 'http', headers: { a: 'SECRET\r\nb: c' } },
  { type: 'http', headers: { 'Idempotency-Key': 'x' } },
  { type: 'kafka', ttl: { default: -2 } },
  { type: 'kafka', retry: { base: '1m', max: '1s' } },
  { type: 'kafka', lanes: 0 },
  { type: 'kafka', tabel: 'x' },
  { type: 'function', write: 'x' },
])('refuses %o without quoting a secret', (given) => {
  expect(destinationSchema.safeParse(given).error?.message).toMatch(/^(?![\s\S]*SECRET)/)
})
