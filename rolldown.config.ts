import { resolve } from 'node:path'
import { defineConfig, type RolldownOptions } from 'rolldown'
import { CORE, constantBindings } from './bundling.ts'
import { dashboardBuild } from './src/dashboard/page/build.ts'

/** Those of the core's modules that `upsink/client` needs. It must share their classes with the library, and not load LevelDB. */
const ROWS = /[\\/]src[\\/](support|changelog|state[\\/](arena|memory-budget|pieces))[\\/.]/
const PACKAGE = /^[^./](?!:[\\/])/

/** V8 reloads an imported constant at each use and folds a local one, so the hot path runs faster as one module. */
function bundle(name: string, entries: string[], inlined: string[]): RolldownOptions {
  return {
    input: Object.fromEntries(entries.map((entry) => [entry, `${entry}.ts`])),
    platform: 'node',
    // Of the builds of RxJS, only this one lets unused operators be left out.
    resolve: { alias: inlined.includes('rxjs') ? { rxjs: resolve('node_modules/rxjs/dist/esm/index.js') } : {} },
    plugins: [constantBindings()],
    logLevel: 'warn',
    // What the library has loaded already, a command may still load late.
    checks: { ineffectiveDynamicImport: false },
    external: (id) => PACKAGE.test(id) && !inlined.includes(id),
    output: {
      dir: 'dist',
      chunkFileNames: `${name}/[name].js`,
      codeSplitting: {
        groups: [...(name === 'library' ? [{ name: 'rows', test: ROWS }] : []), { name: 'core', test: CORE }],
      },
    },
  }
}

export default defineConfig([
  // The library shares its packages with the program around it.
  bundle('library', ['src/index', 'src/client/index', 'src/testing/index', 'src/outbox/conformance/index'], []),
  // Loading the hundreds of files of these would be a third of the command's start.
  bundle('cli', ['src/cli/main'], ['rxjs', 'tslib', 'zod', 'yaml']),
  // Both start this as their decoding thread.
  {
    input: 'connectors/formats/worker.ts',
    platform: 'node',
    plugins: [constantBindings()],
    output: {
      dir: 'dist/decoding',
      chunkFileNames: '[name].js',
      codeSplitting: { groups: [{ name: 'core', test: CORE }] },
    },
  },
  dashboardBuild,
])
