import { UpsinkError } from '../support/errors.ts'
import { changeCells } from './change-cells.ts'
import { withSinkOrMap } from './service-client.ts'
import { requireSink } from './service-config.ts'
import { printPages, rowCells } from './text-table.ts'

interface GetOptions {
  readonly config: string
  readonly asOf?: string
  readonly json?: boolean
}

interface QueryOptions extends GetOptions {
  readonly from?: string[]
  readonly to?: string[]
  readonly limit?: number
  readonly where?: string
  readonly since?: string
  readonly until?: string
}

export function get(sink: string, key: string[], { config, asOf, json }: GetOptions): Promise<void> {
  return withSinkOrMap(config, sink, async (client) => {
    const cellsOf = client.isMap(sink) ? (value: string) => rowCells(`{"value":${value}}`) : rowCells
    await printPages(client.pages('GET', [sink, 'rows', ...key], { 'as-of': asOf }), json ? undefined : cellsOf)
  })
}

export function query(sink: string, options: QueryOptions): Promise<void> {
  const { config, json, from, to, limit, where, asOf, since, until } = options
  const isDiff = since !== undefined
  if (!isDiff && until !== undefined)
    throw new UpsinkError('CONFIG', '--until needs --since. For one moment, use --as-of.')
  return withSinkOrMap(config, sink, async (client) => {
    if (isDiff) requireSink(client.config, sink)
    const pages = client.pages('GET', [sink, isDiff ? 'diff' : 'rows'], {
      ...{ from, to, limit },
      ...(isDiff ? { since, until } : { where, 'as-of': asOf }),
    })
    const count = await printPages(pages, json ? undefined : isDiff ? changeCells : rowCells)
    if (count === 0 && !json) process.stderr.write(isDiff ? 'Nothing changed.\n' : 'No rows.\n')
  })
}
