// Installs the package as users do, and follows the manual there. UPSINK_TEST_NODE names a second Node to try it on.

import { execFile, execFileSync } from 'node:child_process'
import { cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { delimiter, dirname, join, resolve } from 'node:path'
import { pathToFileURL } from 'node:url'
import { promisify } from 'node:util'
import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { usableCores } from '../../src/pipeline/ahead/cores.ts'
import { debezium } from '../../src/testing/index.ts'
import { Outside, unique } from '../connectors/kafka/harness.ts'
import { sharedBrokers } from '../services/kafka.ts'
import { type Postgres, startPostgres } from '../services/postgres.ts'
import { followPage } from './pages.ts'

const NODES = [process.execPath, process.env.UPSINK_TEST_NODE].filter((node) => node !== undefined)
const STRICT = '--strict --skipLibCheck false --module nodenext --target es2023 --types node'
const TSC = resolve('node_modules/.bin/tsc')
const { devDependencies } = JSON.parse(readFileSync('package.json', 'utf8'))
const root = mkdtempSync(join(tmpdir(), 'upsink-install-'))
let postgres: Postgres

/** With none of the variables by which npm and vitest would lead back to this repository. */
async function shell(command: string, cwd: string, { node = process.execPath, bins = '' } = {}) {
  const own = Object.entries(process.env).filter(
    ([name]) => !/^(npm_(?!config_(registry|cache)$)|VITEST|NODE_ENV)/.test(name),
  )
  const system = (process.env.PATH as string).split(delimiter).filter((dir) => !dir.includes('node_modules/.bin'))
  const PATH = [dirname(node), bins, ...system].filter(Boolean).join(delimiter)
  const env = { ...Object.fromEntries(own), PATH, DATABASE_URL: postgres.url }
  const running = promisify(execFile)('bash', ['-o', 'pipefail', '-c', command], { cwd, env })
  return (await running.catch(({ stdout, stderr }) => expect.fail(`${command}\n${stdout}\n${stderr}`))).stdout
}

async function install(name: string, from: string, ...tools: string[]) {
  const project = join(root, name)
  mkdirSync(project)
  writeFileSync(join(project, 'package.json'), '{ "private": true, "type": "module" }')
  const others = ['@types/node', ...tools].map((tool) => `'${tool}@${devDependencies[tool]}'`)
  await shell(`npm install --prefer-offline --no-audit --no-fund '${from}' ${others.join(' ')}`, project)
  cpSync('test/install/main-job.ts', join(project, 'main-job.ts'))
  await shell(`${TSC} ${STRICT} main-job.ts`, project)
  return project
}

/** The files as they are now, committed or not. */
function copyOfProject(name: string) {
  const files = execFileSync('git', ['ls-files', '-zco', '--exclude-standard'], { encoding: 'utf8' }).split('\0')
  for (const file of files.filter((one) => existsSync(one))) cpSync(file, join(root, name, file))
  return join(root, name)
}

/** Packing builds anew, which in the project itself would take the command away from the tests beside this one. */
async function fromTarball() {
  const copy = copyOfProject('packed')
  symlinkSync(resolve('node_modules'), join(copy, 'node_modules'))
  const file = (await shell(`npm pack --silent --pack-destination '${root}'`, copy)).trim().split('\n').at(-1)
  return install('from-tarball', join(root, file as string), 'vitest', 'vite')
}

async function fromGit() {
  const repository = copyOfProject('repository')
  const identity = '-c user.name=test -c user.email=test@example.invalid'
  await shell(`git init -q && git add -A && git ${identity} commit -qm All`, repository)
  return install('from-git', `git+${pathToFileURL(repository)}`)
}

async function ordersTopic() {
  const kafka = new Outside(sharedBrokers())
  const topic = await kafka.createTopic(2, {}, `${unique('shop')}.orders`)
  const [kettle, lamp, desk] = ['kettle', 'lamp', 'desk'].map((item, i) => ({ id: i + 1, item, status: 'new' }))
  const events: any[] = [kettle, lamp, desk].map((after) => ({ after }))
  for (const event of [...events, { after: { ...kettle, status: 'paid' }, before: kettle }, { before: lamp }]) {
    const { id } = event.after ?? event.before
    const value = JSON.stringify(debezium({ ...event, table: 'orders' }).value)
    await kafka.send(topic, [{ key: JSON.stringify({ id }), value }], id % 2)
  }
  return topic
}

const projects = {} as Record<'a tarball' | 'a git URL', Promise<string>>

beforeAll(async () => {
  postgres = await startPostgres()
  Object.assign(projects, { 'a git URL': fromGit(), 'a tarball': fromTarball() })
  // The tests that wait for them report their failures.
  for (const installing of Object.values(projects)) installing.catch(() => undefined)
})

afterAll(async () => {
  await Promise.allSettled([...Object.values(projects), postgres?.close()])
  rmSync(root, { recursive: true, force: true })
})

describe('the manual, in a project that has installed the package', () => {
  async function follow(page: string, topic = 'shop.public.orders') {
    const project = await projects['a tarball']
    const [cwd, bins] = [join(project, page), join(project, 'node_modules/.bin')]
    const adapt = (text: string, file?: string) =>
      text
        .replaceAll('localhost:9092', sharedBrokers()[0])
        .replaceAll('shop.public.orders', topic)
        .replaceAll('orders.latest', `${topic}.latest`)
        .replace(/^kafka:\n/, (start) => (file ? `server: { port: 0 }\n${start}  group: ${topic}\n` : start))
    await followPage(`docs/${page}.md`, cwd, { adapt, shell: (command) => shell(command, cwd, { bins }) })
    return { cwd, bins }
  }

  test.each(['configuration', 'choosing', 'flink'])('%s.md does what it says', async (page) => {
    await expect(follow(page)).resolves.toBeDefined()
  })

  test('first-run.md ends with the table in Postgres', async () => {
    await follow('first-run', await ordersTopic())
    expect(await postgres.query('SELECT item FROM orders ORDER BY id')).toEqual([{ item: 'kettle' }, { item: 'desk' }])
  })

  test('the tests of testing.md and of examples/ compile and pass', async () => {
    const { cwd, bins } = await follow('testing')
    cpSync('examples', join(cwd, 'examples'), { recursive: true })
    await shell(`${TSC} ${STRICT} --skipLibCheck --noEmit *.ts examples/*.ts`, cwd)
    for (const node of NODES)
      expect(await shell('NO_COLOR=1 vitest run --root . --testTimeout 60000', cwd, { node, bins })).toMatch(
        /Test Files +4 passed \(4\)/,
      )
  })
})

test('the installed command finds its decoding thread', async () => {
  const project = await projects['a tarball']
  const line = `${JSON.stringify({ op: 'c', after: { id: 1, note: 'bleat '.repeat(100) } })}\n`
  writeFileSync(join(project, 'long.jsonl'), line.repeat(150_000))
  const command = 'NODE_DEBUG=worker upsink replay long.jsonl --format debezium-json --key id --match key 2>&1'
  const printed = await shell(command, project, { bins: join(project, 'node_modules/.bin') })
  expect(printed.includes('node_modules/upsink/dist/decoding/worker.js')).toBe(usableCores() >= 2)
  expect(printed).not.toContain('The decoding thread failed')
})

describe.each(['a tarball', 'a git URL'] as const)('installed from %s', (way) => {
  test.each(NODES)('the bin, the library, the client, the kit and their types work on %s', async (node) => {
    const project = await projects[way]
    const run = (command: string) => shell(command, project, { node, bins: join(project, 'node_modules/.bin') })
    const table = await run(`upsink replay '${resolve('examples/orders.jsonl')}' --key id`)
    expect(table.trim().split('\n')).toHaveLength(3)
    await run(`node main-job.js ${sharedBrokers()} ${await ordersTopic()} ${unique('job')}`)
  })
})
