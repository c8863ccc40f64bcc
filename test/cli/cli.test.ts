import { execFileSync, spawnSync } from 'node:child_process'
import { appendFileSync, existsSync, readdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { describe, expect, test, vi } from 'vitest'
import { STRATEGY_NAMES } from '../../strategies/index.ts'
import { Model } from '../strategies/model.ts'
import { BIN, cli, spawnCli } from '../support/cli.ts'
import { change, MemoryTopic } from '../support/memory-source.ts'
import { scratchDir, seeded } from '../support/scratch.ts'
import { ORDERS, startOn } from '../support/services.ts'

const line = (op: string, data: unknown) => `${JSON.stringify({ op, data })}\n`

function fileOf(content: string, name = 'in.jsonl', dir = scratchDir()) {
  writeFileSync(join(dir, name), content)
  return join(dir, name)
}

/** A changelog of some megabytes, with its model. */
function longChangelog(count: number) {
  const [below, model, lines] = [seeded(3), new Model('row'), [] as string[]]
  for (let src = 0; src < count; src++) {
    const id = below(5000)
    const history = model.histories.get(id) ?? []
    const [op, row] =
      history.length > below(4) ? ['-U', history[below(history.length)].row] : ['+U', { id, src, text: 'x'.repeat(60) }]
    model.apply(op, row)
    lines.push(line(op, row))
  }
  return { model, file: fileOf(lines.join('')) }
}

test('the demo shows the rows that last-write-wins loses', () => {
  const output = execFileSync(process.execPath, ['examples/demo.mjs'], { encoding: 'utf8' })
  expect(output.match(/loses .*/g)).toEqual([
    'loses {"id":1,"item":"kettle","warehouse":"Porto"}',
    'loses {"id":3,"item":"desk","warehouse":"Graz"}',
  ])
})

describe('replay', () => {
  test('prints the emitted changes of standard input, and leaves no files behind', async () => {
    const [a, b, TMPDIR] = [{ id: 1, v: 'a' }, { id: 1, v: 'b' }, scratchDir()]
    const input = line('+I', a) + line('+U', b) + line('-U', b) + line('-U', a)
    const { rows } = await cli(['replay', '-', '--key', 'id', '--emit', 'changes'], { input, env: { TMPDIR } })
    expect(rows()).toEqual([
      { op: '+I', data: a },
      { op: '+U', data: b },
      { op: '+U', data: a },
      { op: '-D', data: a },
    ])
    expect(readdirSync(TMPDIR)).toEqual([])
  })

  test('stops at a bad line with exit code 1, goes on when told to skip it, and keeps it', async () => {
    const file = fileOf(`${line('+I', { id: 1 })}oops\n${line('+I', { id: 2 })}`)
    const state = scratchDir()
    const replay = ['replay', file, '--key', 'id', '--state', state]
    expect(await cli(replay)).toMatchObject({
      code: 1,
      stdout: '',
      stderr: expect.stringContaining(`--skip ${file}:2`),
    })
    expect((await cli([...replay, '--skip', `${file}:2`])).rows()).toEqual([{ id: 1 }, { id: 2 }])
    expect((await cli(['dead-letters', '--state', state])).rows()).toMatchObject([
      { position: `${file}:2`, value: 'oops' },
    ])
    expect((await cli(['dead-letters', '--state', state, '--values', '--clear'])).stdout).toBe('oops\n')
    expect((await cli(['dead-letters', '--state', state])).stdout).toBe('')
  })

  test('with --state goes on in a file that has grown, and refuses another key until --rebuild', async () => {
    const file = fileOf(line('+I', { id: 1, v: 2 }))
    const replay = ['replay', file, '--state', scratchDir(), '--emit', 'changes', '--key']
    await cli([...replay, 'id'])
    appendFileSync(file, line('+I', { id: 2, v: 1 }))
    expect((await cli([...replay, 'id'])).rows()).toEqual([{ op: '+I', data: { id: 2, v: 1 } }])
    expect(await cli([...replay, 'v'])).toMatchObject({ code: 2, stderr: expect.stringContaining('--rebuild') })
    expect((await cli([...replay, 'v', '--rebuild'])).rows()).toHaveLength(2)
  })

  test("takes a sink's settings from a config", async () => {
    const config = fileOf(
      JSON.stringify({
        kafka: { brokers: ['127.0.0.1:1'] },
        sinks: { a: ORDERS, b: { ...ORDERS, columns: { drop: ['v'] } } },
      }),
      'c.yaml',
    )
    expect(
      (await cli(['replay', '-', '-c', config, '--sink', 'b'], { input: line('+I', { id: 1, v: 2 }) })).rows(),
    ).toEqual([{ id: 1 }])
  })

  test('refuses to take a file for the name after --rebuild', async () => {
    const files = [1, 2].map((id) => fileOf(line('+I', { id })))
    expect(await cli(['replay', '--key', 'id', '--state', scratchDir(), '--rebuild', ...files])).toMatchObject({
      code: 2,
      stdout: '',
    })
  })

  test('deletes by a plain key once its column is named', async () => {
    const input = '1\t{"id":1}\n2\t{"id":2}\n1\tnull\n'
    expect((await cli(['replay', '-', '--format', 'upsert-json', '--key-column', 'id'], { input })).rows()).toEqual([
      { id: 2 },
    ])
  })

  test.each([
    [['replay', '-']],
    [['replay', '-', '--key', 'id', '--memory', '5']],
    [['replay', '-', '--key', 'id', '--strategy', 'FAST']],
    [['replay', 'no-such-file', '--key', 'id']],
    [['check', '-c', 'no-such-file']],
    [['fly']],
  ])('%j is a wrong call', async (args) => {
    expect(await cli(args)).toMatchObject({ code: 2, stdout: '', stderr: expect.stringMatching(/\w/) })
  })

  test('ends with the same table, each message applied once, however often it is killed', async () => {
    const { model, file } = longChangelog(150_000)
    const [state, below] = [scratchDir(), seeded(5)]
    const replay = ['replay', file, '--key', 'id', '--state', state, '--memory', '1MiB']
    for (const strategy of [...STRATEGY_NAMES, ...STRATEGY_NAMES]) {
      const { child, ended } = spawnCli([...replay, '--strategy', strategy, '--emit', 'none'])
      await Promise.race([sleep(250 + below(400)), ended])
      child.kill('SIGKILL')
      expect((await ended).code).toBeFalsy()
    }
    const { rows, stderr } = await cli([...replay.slice(0, -2)])
    expect([rows(), stderr]).toEqual([model.table, expect.not.stringContaining('unmatched')])
    // A row that was added twice would outlive this.
    const all = [...model.histories.values()].flat().map(({ row }) => line('-D', row))
    expect((await cli(['replay', file, fileOf(all.join('')), ...replay.slice(2, -2)])).stdout).toBe('')
  })

  test.runIf(process.platform !== 'win32')(
    'names the way on when the disk takes no more, and loses nothing',
    async () => {
      const { model, file } = longChangelog(40_000)
      const replay = [BIN, 'replay', file, '--key', 'id', '--state', scratchDir()]
      const full = spawnSync(
        'bash',
        ['-c', 'trap "" XFSZ; ulimit -f 1000; exec "$@"', 'bash', process.execPath, ...replay],
        { encoding: 'utf8' },
      )
      expect(full).toMatchObject({
        status: 1,
        stdout: '',
        stderr: expect.stringMatching(/EFBIG.*Make room.*--rebuild/),
      })
      expect((await cli(replay.slice(1))).rows()).toEqual(model.table)
    },
  )
})

test("check accepts the example's config", async () => {
  const checked = await cli(['check', '-c', 'examples/upsink.yaml'], { env: { UPSINK_TOKEN: 'sixteen-characters' } })
  expect(checked).toMatchObject({ code: 0, stdout: expect.stringContaining('is valid') })
})

test('run ends with 0 on SIGTERM though no broker answers, with its state beside its config', async () => {
  const dir = scratchDir()
  const config = fileOf(
    JSON.stringify({ kafka: { brokers: ['127.0.0.1:1'] }, server: { port: 0 }, sinks: { orders: ORDERS } }),
    'c.yaml',
    dir,
  )
  const { child, ended } = spawnCli(['run', '-c', config])
  await vi.waitFor(() => expect(existsSync(join(dir, 'data/orders/0/journal'))).toBe(true), 30_000)
  child.kill('SIGTERM')
  expect((await ended).code).toBe(0)
})

test('commands reach a running service, and open the state themselves when none runs', async () => {
  const dir = scratchDir()
  const service = await startOn(
    dir,
    { orders: new MemoryTopic().send(change('+I', { id: null })) },
    { server: { port: 0 } },
  )
  await expect(service.caughtUp()).rejects.toThrow()
  const server = { port: Number(new URL(service.url!).port) }
  const config = fileOf(
    JSON.stringify({ state: { dir }, kafka: { brokers: ['127.0.0.1:1'] }, server, sinks: { orders: ORDERS } }),
    'c.yaml',
  )
  expect((await cli(['skip', 'orders', 'in:0:9', '-c', config])).code).toBe(2)
  expect((await cli(['skip', 'orders', 'in:0:0', '-c', config])).code).toBe(0)
  await service.caughtUp()
  await service.close()
  expect((await cli(['dead-letters', 'orders', '-c', config])).rows()).toMatchObject([{ position: 'in:0:0' }])
  expect((await cli(['pause', 'orders', '-c', config])).code).toBe(0)
  expect((await startOn(dir, { orders: new MemoryTopic() })).status()[0].status).toBe('paused')
})
