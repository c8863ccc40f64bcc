import { defineConfig } from 'rolldown'

/** The modules that every message passes through. */
const CORE = /[\\/](strategies|src[\\/](support|changelog|state|materializer|normalize|pipeline))[\\/]/

// V8 reloads an imported constant at each use and folds a local one, so the hot path runs faster as one module. A few
// files also load sooner than hundreds. Dependencies stay outside, so that users can update them.
export default defineConfig({
  input: {
    'src/cli/main': 'src/cli/main.ts',
    'src/index': 'src/index.ts',
    'src/outbox/conformance/index': 'src/outbox/conformance/index.ts',
  },
  platform: 'node',
  external: /^[^./](?!:[\\/])/,
  output: {
    dir: 'dist',
    cleanDir: true,
    chunkFileNames: 'chunks/[name].js',
    codeSplitting: { groups: [{ name: 'core', test: CORE }] },
  },
})
