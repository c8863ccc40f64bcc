import type { TableShape } from '../changelog/columns.ts'
import { keyJson } from '../changelog/key.ts'
import { jsonLines, type ScanRange } from '../pipeline/table-reader.ts'
import { timeMsOf } from '../reading/time-argument.ts'
import { type KeyFacts, keysFromText } from '../service/key-values.ts'
import { HttpError, sendBytes, sendJson, sendLines } from './responses.ts'
import { type Request, type Route, required, sinkOf, wholeNumber } from './route.ts'

const NO_ROW = 'There is no row with this key.'

function timeIn({ query }: Request, name: string): number | undefined {
  return timeMsOf(query.get(name) ?? undefined, name)
}

function refuseParameter({ query }: Request, name: string): void {
  if (query.has(name)) throw new HttpError(400, `There is no parameter ${name} here.`)
}

async function knownKeyFacts(request: Request): Promise<KeyFacts> {
  const facts = await sinkOf(request).table.keyFactsAt(timeIn(request, 'as-of'))
  if (!facts) throw new HttpError(404, NO_ROW)
  return facts
}

/** The key has a segment for each column, so a last "history" beyond those cannot be a value. */
async function getRowOrHistory(request: Request): Promise<void> {
  const facts = await knownKeyFacts(request)
  const texts = request.parts.slice(1)
  if (texts.length === facts.shape.key.length + 1 && texts.at(-1) === 'history')
    return getHistory(request, keysFromText(facts, texts.slice(0, -1), false))
  return getRow(request, keysFromText(facts, texts, false))
}

async function getRow(request: Request, keys: readonly Buffer[]): Promise<void> {
  refuseParameter(request, 'limit')
  const asOfMs = timeIn(request, 'as-of')
  for (const key of keys) {
    const row = await sinkOf(request).table.get(key, asOfMs)
    if (row) return sendBytes(request.response, 200, row)
  }
  // A miss is as usual as a hit, and making an Error would double its cost.
  sendJson(request.response, 404, { error: NO_ROW })
}

async function getHistory(request: Request, keys: readonly Buffer[]): Promise<void> {
  refuseParameter(request, 'as-of')
  const limit = wholeNumber(request.query, 'limit')
  const answers = await Promise.all(keys.map((key) => sinkOf(request).table.explain(key, limit)))
  sendBytes(request.response, 200, Buffer.from((answers.find(({ isBlank }) => !isBlank) ?? answers[0]).json))
}

async function rangeIn(request: Request, timeMs: number | undefined): Promise<ScanRange> {
  const limit = wholeNumber(request.query, 'limit')
  const facts = await sinkOf(request).table.keyFactsAt(timeMs)
  const [from, to] = ['from', 'to']
    .map((name) => request.query.getAll(name))
    .map((texts) => (texts.length === 0 ? undefined : facts && keysFromText(facts, texts, true)[0]))
  return { from, to, limit: facts ? limit : 0 }
}

async function* scanRows(request: Request): AsyncGenerator<Buffer> {
  const { table, fed } = sinkOf(request)
  const query = { asOfMs: timeIn(request, 'as-of'), where: await fed.textOf(request.query.get('where') ?? undefined) }
  for await (const page of table.pages({ ...(await rangeIn(request, query.asOfMs)), ...query })) yield jsonLines(page)
}

async function* diffRows(request: Request): AsyncGenerator<string> {
  const { table } = sinkOf(request)
  const times = { sinceMs: required(timeIn(request, 'since'), 'since'), untilMs: timeIn(request, 'until') }
  for await (const page of table.diff({ ...(await rangeIn(request, times.sinceMs)), ...times })) {
    const shape = (await table.knownShape()) as TableShape
    yield page
      .map(
        ({ key, previous, row }) =>
          `{"key":${keyJson(shape, key)},"previous":${previous ?? null},"row":${row ?? null}}\n`,
      )
      .join('')
  }
}

export const ROW_ROUTES: readonly Route[] = [
  {
    method: 'GET',
    path: '/sinks/*/rows',
    takes: ['from', 'to', 'limit', 'as-of', 'where'],
    handle: (request) => sendLines(request.response, scanRows(request)),
  },
  { method: 'GET', path: '/sinks/*/rows/**', takes: ['as-of', 'limit'], handle: getRowOrHistory },
  {
    // For a browser, which cannot send a key of "." or ".." in a path.
    method: 'GET',
    path: '/sinks/*/history',
    takes: ['key', 'limit'],
    handle: async (request) =>
      getHistory(request, keysFromText(await knownKeyFacts(request), request.query.getAll('key'), false)),
  },
  {
    method: 'GET',
    path: '/sinks/*/diff',
    takes: ['since', 'until', 'from', 'to', 'limit'],
    handle: (request) => sendLines(request.response, diffRows(request)),
  },
]
