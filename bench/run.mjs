// Node 20 cannot run TypeScript, and the benchmark shares the tests' servers, which the build leaves out.
import { fileURLToPath } from 'node:url'
import { runnerImport } from 'vite'

const { module } = await runnerImport(fileURLToPath(new URL('main.ts', import.meta.url)))
process.exit(await module.main(process.argv.slice(2)))
