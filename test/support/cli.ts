import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { text } from 'node:stream/consumers'
import { fileURLToPath } from 'node:url'

export const BIN = fileURLToPath(new URL('../../dist/src/cli/main.js', import.meta.url))

export function spawnCli(args: string[], { input = '', cwd = undefined as string | undefined, env = {} } = {}) {
  const child = spawn(process.execPath, [BIN, ...args], { cwd, env: { ...process.env, ...env } })
  child.stdin.on('error', () => undefined).end(input)
  const ended = Promise.all([text(child.stdout), text(child.stderr), once(child, 'close')]).then(
    ([stdout, stderr, [code]]) => ({
      code,
      stdout,
      stderr,
      rows: () =>
        stdout
          .split('\n')
          .filter(Boolean)
          .map((line) => JSON.parse(line)),
    }),
  )
  return { child, ended }
}

export function cli(...call: Parameters<typeof spawnCli>) {
  return spawnCli(...call).ended
}
