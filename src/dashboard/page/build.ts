import { readFileSync } from 'node:fs'
import type { RolldownOptions } from 'rolldown'
import { ASSETS_DIR, COPIED, SCRIPT } from '../assets.ts'

/** The page, with uPlot inside it, so that the package needs nothing from elsewhere. */
export const dashboardBuild: RolldownOptions = {
  input: 'src/dashboard/page/main.ts',
  platform: 'browser',
  logLevel: 'warn',
  output: { dir: ASSETS_DIR, entryFileNames: SCRIPT, minify: true },
  plugins: [
    {
      name: 'copy',
      generateBundle() {
        for (const [fileName, path] of Object.entries(COPIED))
          this.emitFile({ type: 'asset', fileName, source: readFileSync(path) })
      },
    },
  ],
}
