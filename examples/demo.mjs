// Replays a join's changelog, whose retractions arrive out of order, and compares the table with last-write-wins.
import { execFileSync } from 'node:child_process'
import { fileURLToPath } from 'node:url'

const root = fileURLToPath(new URL('..', import.meta.url))

function replay(title, ...options) {
  const args = ['replay', 'examples/orders.jsonl', '--key', 'id', ...options]
  const table = execFileSync(process.execPath, ['dist/src/cli/main.js', ...args], { cwd: root, encoding: 'utf8' })
  console.log(`${title}: upsink ${args.join(' ')}\n${table}`)
  return table.trim().split('\n')
}

const right = replay('The table')
const naive = replay('Last write wins', '--match', 'key')
for (const row of right.filter((line) => !naive.includes(line))) console.log(`Last write wins loses ${row}`)
