// Drives Debian's Chromium. With UPSINK_SCREENSHOTS set to a folder, it leaves pictures there: docs/dashboard.png is one.

import { join } from 'node:path'
import { type Browser, type BrowserContextOptions, chromium, type Page } from 'playwright-core'
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest'
import { startReceiver } from '../connectors/http/receiver.ts'
import { serving, TOKEN } from '../server/serving.ts'
import { change } from '../support/memory-source.ts'

const MARKUP = '<img src=x onerror="document.title=1">'
const SCREENSHOTS = process.env.UPSINK_SCREENSHOTS

let browser: Browser
beforeAll(async () => {
  browser = await chromium.launch({
    executablePath: process.env.UPSINK_TEST_CHROMIUM ?? '/usr/bin/chromium',
    // No name leads anywhere but the one that a test points at loopback.
    args: [
      '--disable-background-networking',
      '--no-proxy-server',
      '--host-resolver-rules=MAP rebound.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1',
    ],
  })
})
afterAll(() => browser?.close())

async function visit(url: string, options: BrowserContextOptions = {}) {
  const page = await browser.newPage({ viewport: { width: 1100, height: 790 }, ...options })
  onTestFinished(() => page.close())
  const [complaints, origins] = [[] as string[], new Set<string>()]
  page.on('pageerror', (error) => complaints.push(error.message))
  page.on('console', (message) => ['error', 'warning'].includes(message.type()) && complaints.push(message.text()))
  page.on('request', (request) => origins.add(new URL(request.url()).origin))
  const response = await page.goto(url)
  const shows = (selector: string, text: RegExp | string) =>
    vi.waitFor(async () => expect(await page.locator(selector).innerText()).toMatch(text), 60_000)
  return { page, complaints, origins, shows, headers: response!.headers() }
}

async function picture(page: Page, name: string, fullPage = true) {
  if (SCREENSHOTS) await page.screenshot({ path: join(SCREENSHOTS, `${name}.png`), fullPage })
}

const order = (id: number, version = 0) => ({ id, item: 'kettle', warehouse: 'Porto', version })

test('the dashboard plots a sink at work, and loads nothing from elsewhere', async () => {
  const lengths = Array.from({ length: 300 }, (_, id) => Math.ceil(1200 / (id + 1) ** 1.4))
  const sent = lengths.flatMap((length, i) =>
    Array.from({ length }, (_, v) => change('+U', order(1000 + ((i * 37) % 300), v))),
  )
  const destinations = {
    warehouse: { type: 'function', write: () => undefined },
    search: { type: 'function', write: () => undefined },
  }
  const { url, topic, service } = await serving(
    [...sent, change('-U', order(1037, 9999)), { value: '{"op":"+I","data":{"item":' }],
    {
      sink: { 'on-error': 'dead-letter', destinations },
    },
  )
  await service.sink('orders').pause('search')
  let id = 10_000
  const flow = setInterval(() => {
    const count = 150 + 70 * Math.sin(id / 4000) + (id % 41)
    for (let i = 0; i < count; i++) topic.send(change('+I', order(id++)))
  }, 100)
  onTestFinished(() => clearInterval(flow))
  const { page, shows, complaints, origins, headers } = await visit(url)

  await shows('#rate-now', /^[1-9]/)
  await service.sink('orders').pause()
  await shows('#lag-now', /^[1-9]/)
  await shows('#problems', 'paused by a user')
  if (SCREENSHOTS) await page.waitForTimeout(3000)
  await service.sink('orders').resume()
  await shows('#health', 'running')
  await shows('#history-sizes', /1,001 to 10,000\s+1\s/)
  await shows('#longest-keys', /\{"id":1000\}\s+1,200/)
  await shows('#backlogs', /search\s+paused\s+at-least-once\s+[1-9]/)
  await shows('#dead-letters', '{"op":"+I","data":{"item":')
  await shows('#unmatched', 'version is 9999, not')
  for (const canvas of await page.locator('.plot canvas').all()) {
    const coloredPixels = await canvas.evaluate((own: any) => {
      const { data } = own.getContext('2d').getImageData(0, 0, own.width, own.height)
      return data.filter((red: number, at: number) => at % 4 === 0 && Math.abs(red - data[at + 2]) > 100).length
    })
    expect(coloredPixels).toBeGreaterThan(10)
  }
  if (SCREENSHOTS) await page.waitForTimeout(24_000)
  await picture(page, 'dashboard', false)
  await page.locator('#longest-keys button').first().click()
  await shows('#history', /visible\s+in:0:1199.*And 1,150 older/s)
  expect([complaints, [...origins]]).toEqual([[], [url]])
  expect(headers['content-security-policy']).toMatch(/^default-src 'none'; script-src 'self';/)
  await service.close()
  await shows('#health', 'unreachable')
})

test("with a token it asks for that first, and shows users' text as text and their numbers whole", async () => {
  const row = `{"shop":${JSON.stringify(`a/${MARKUP}`)},"id":9007199254740993,"price":0.10000000000000000001}`
  const sent = [
    `{"op":"+I","data":${row}}`,
    `{"op":"-D","data":${row.replace('0.1', '0.2')}}`,
    '{"op":"+I","data":{"shop":"..","id":1}}',
    MARKUP,
  ]
  const { url } = await serving(
    sent.map((value) => ({ value })),
    { server: { token: TOKEN }, sink: { key: ['shop', 'id'] } },
  )
  const { page, shows, complaints } = await visit(url, { colorScheme: 'dark' })
  const signIn = async (token: string) => {
    await page.getByLabel('server.token').fill(token)
    await page.keyboard.press('Enter')
  }
  const lookUp = async (shop: string, id: string) => {
    await page.getByLabel('shop').fill(shop)
    await page.getByLabel('id', { exact: true }).fill(id)
    await page.getByRole('button', { name: 'Look up' }).click()
  }
  await signIn('not the token')
  await shows('#sign-in', 'That is not the token')
  await picture(page, 'sign-in')
  await signIn(TOKEN)
  await shows('#problems', 'Stopped at in:0:3')
  await page.reload()
  await lookUp('..', '1')
  await shows('#history', '{"shop":"..","id":1}')
  await lookUp('nowhere', '1')
  await shows('#history', 'has no row')
  await lookUp(`a/${MARKUP}`, '9007199254740993')
  await shows('#history', row)
  await shows('#history', 'price is 0.20000000000000000001, not 0.10000000000000000001')
  await picture(page, 'stopped')
  await page.setViewportSize({ width: 400, height: 800 })
  await vi.waitFor(async () => expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(400), 60_000)
  await picture(page, 'narrow')
  expect([await page.locator('img').count(), page.url()]).toEqual([0, `${url}/`])
  expect(complaints.filter((text) => !text.includes('401'))).toEqual([])
})

test.each([undefined, TOKEN])(
  'a page of another origin can neither read nor change anything (token: %s)',
  async (token) => {
    const { url, port, service } = await serving([change('+I', { id: 1, note: 'private' })], { server: { token } })
    const elsewhere = await startReceiver((response) => response.setHeader('content-type', 'text/html').end('<body>'))
    const { page } = await visit(elsewhere.url)
    const outcomes = await page.evaluate(async (url) => {
      const { document, EventSource } = globalThis as any
      const tryFetch = (path: string, init?: RequestInit) =>
        fetch(url + path, init).then(
          (answer) => answer.text(),
          () => 'refused',
        )
      const tryElement = (tag: string, properties: object) =>
        new Promise((resolve) => {
          const outcome = { onload: () => resolve('loaded'), onerror: () => resolve('refused') }
          document.body.append(Object.assign(document.createElement(tag), properties, outcome))
        })
      await tryElement('iframe', { src: url, name: 'target' })
      const frame = document.querySelector('iframe')
      const form = Object.assign(document.createElement('form'), {
        action: `${url}/sinks/orders/pause`,
        method: 'post',
        target: 'target',
      })
      await new Promise((onload) => Object.assign(frame, { onload }) && document.body.appendChild(form).submit())
      return Promise.all([
        ...['/sinks/orders/rows/1', '/metrics', '/ready', '/sinks/orders/backup'].map((path) => tryFetch(path)),
        tryFetch('/sinks/orders/rows/1', { mode: 'no-cors' }),
        tryFetch('/sinks/orders/pause', { method: 'POST', mode: 'no-cors' }),
        tryFetch('/sinks/orders/pause', { method: 'POST', headers: { authorization: 'Bearer guess' } }),
        tryElement('script', { src: `${url}/sinks/orders/rows/1` }),
        new Promise((resolve) =>
          Object.assign(new EventSource(`${url}/sinks/orders/changes`), {
            onopen: () => resolve('open'),
            onerror: () => resolve('refused'),
          }),
        ),
      ])
    }, url)
    expect(new Set(outcomes)).toEqual(new Set(['refused']))
    await page.evaluate(
      `new Promise((onload) => Object.assign(document.querySelector('iframe'), { src: '${url}', onload }))`,
    )
    expect(await page.frames()[1].content()).not.toContain('<h1>upsink')

    // A page whose own name now leads to the service counts, for the browser, as being of the same origin.
    const { page: rebound } = await visit(`http://rebound.test:${port}/`)
    const answers = await rebound.evaluate(() =>
      Promise.all(
        [
          fetch('/sinks/orders/rows/1'),
          fetch('/sinks'),
          fetch('/ready'),
          fetch('/sinks/orders/pause', { method: 'POST' }),
        ].map(async (answer) => (await answer).text()),
      ),
    )
    expect(answers.join()).not.toMatch(/private|orders/)
    expect(service.status()[0].status).toBe('running')
  },
)
