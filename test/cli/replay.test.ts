import { readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join, resolve } from 'node:path'
import { expect, test } from 'vitest'
import { cli } from '../support/cli.ts'
import { scratchDir } from '../support/scratch.ts'

test("replay -c keeps the sink's segments and feeds its map, but leaves its store and the cluster alone", async () => {
  const cwd = scratchDir()
  const listener = `import { appendFileSync } from 'node:fs'
export default { added: ({ key }) => appendFileSync('heard', JSON.stringify(key) + '\\n') }`
  writeFileSync(join(cwd, 'listener.mjs'), listener)
  writeFileSync(
    join(cwd, 'upsink.yaml'),
    `cluster: { enabled: true }
sinks:
  orders:
    source: { format: changelog-json }
    key: [id]
    segments: {}
    map:
      backup-count: 2
      indexes: { warehouse: {} }
      entry-listeners: [{ class-name: ./listener.mjs }]
      map-store: { class-name: postgres, write-delay-seconds: 1, properties: { url: "\${UNSET}" } }
`,
  )
  const args = ['replay', resolve('examples/orders.jsonl'), '-c', 'upsink.yaml', '--state', 'state']
  const { stderr, rows } = await cli(args, { cwd })
  expect(rows(), stderr).toHaveLength(3)
  expect(readFileSync(join(cwd, 'heard'), 'utf8').trim().split('\n')).toHaveLength(3)
  expect(readdirSync(join(cwd, 'state/_replay/0/segments'))).not.toEqual([])
})

test.each([
  [['replay', '--key', 'id'], 'Name the files'],
  [['replay', 'a', '--key', 'id', '--topic', 't'], 'not both'],
  [['replay', 'a', '--key', 'id', '--from', '5'], '--from applies to a topic'],
  [['record', 't', '--from', '9', '--until', '5'], '--from is past --until'],
  [['record', 't', '--from', 'noon'], 'ISO 8601'],
])('%j is a wrong call', async (args, cause) => {
  expect(await cli(args)).toMatchObject({ code: 2, stderr: expect.stringContaining(cause) })
})
