import type { SinkStatus } from '../../service/sink.ts'
import type { Overview } from '../overview.ts'
import { hasToken, keepToken, NeedsToken, read } from './api.ts'
import { byId, element, show, state } from './elements.ts'
import { LookUp } from './look-up.ts'
import { showOverview, showSinks, showStatus } from './panels.ts'
import { Plot } from './plot.ts'
import { Trend } from './trend.ts'

const STATUS_EVERY_MS = 1000
const OVERVIEW_EVERY_MS = 3000

const main = document.querySelector('main') as HTMLElement
const signIn = byId<HTMLFormElement>('sign-in')
const [ratePlot, lagPlot] = [new Plot('rate', 'accent'), new Plot('lag', 'wary')]
const lookUp = new LookUp()
const trends = new Map<string, Trend>()
let sinks: SinkStatus[] = []
let overviewed = { name: '', isDue: true }

function draw(): void {
  const sink = sinks.find(({ name }) => `#${name}` === location.hash) ?? sinks[0]
  if (!sink) return
  const { seconds, rates, lags } = trends.get(sink.name) as Trend
  showSinks(sinks, sink.name, trends)
  showStatus(sink)
  ratePlot.draw(seconds, rates)
  lagPlot.draw(seconds, lags)
  lookUp.turnTo(sink)
  if (sink.name !== overviewed.name || overviewed.isDue) void refreshOverview(sink.name)
}

async function refreshOverview(name: string): Promise<void> {
  const find = (key: object): void => lookUp.find(key)
  if (name !== overviewed.name) showOverview('Loading…', find)
  const own = { name, isDue: false }
  overviewed = own
  const overview = await read<Overview>([name, 'overview']).catch((error: Error) => error.message)
  if (overviewed === own) showOverview(overview, find)
  setTimeout(() => Object.assign(own, { isDue: true }), OVERVIEW_EVERY_MS)
}

async function refresh(): Promise<void> {
  const answer = await read<SinkStatus[]>([]).catch((error: Error) => error)
  const second = Date.now() / 1000
  signIn.hidden = !(answer instanceof NeedsToken)
  main.classList.toggle('stale', answer instanceof Error)
  if (answer instanceof NeedsToken) {
    main.hidden = true
    byId('token-refused').hidden = !hasToken()
    byId('token').focus()
    show('health')
  } else if (answer instanceof Error) {
    for (const trend of trends.values()) trend.add(second, undefined)
    show('health', state('unreachable'), element('span', 'quiet', ` ${answer.message}`))
  } else {
    sinks = answer
    for (const sink of sinks) {
      if (!trends.has(sink.name)) trends.set(sink.name, new Trend())
      trends.get(sink.name)?.add(second, sink)
    }
    main.hidden = sinks.length === 0
    const worst = ['stopped', 'catching-up', 'paused'].find((bad) => sinks.some(({ status }) => status === bad))
    show('health', state(worst ?? 'running'), element('span', 'quiet', main.hidden ? ' with no sinks' : ''))
    draw()
  }
}

/** A tab that nobody sees asks nothing. */
async function keepRefreshing(): Promise<void> {
  if (!document.hidden && signIn.hidden) await refresh()
  setTimeout(keepRefreshing, STATUS_EVERY_MS)
}

signIn.addEventListener('submit', (event) => {
  event.preventDefault()
  keepToken(byId<HTMLInputElement>('token').value.trim())
  signIn.reset()
  void refresh()
})
window.addEventListener('hashchange', draw)
void keepRefreshing()
