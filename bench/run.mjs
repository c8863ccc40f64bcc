// Node 20 cannot run TypeScript, and the benchmark shares the tests' servers, which the build leaves out. So each
// benchmark is bundled as the product is, and what it imports of the source runs at the product's speed.
import { basename, dirname, isAbsolute } from 'node:path'
import { fileURLToPath, pathToFileURL } from 'node:url'
import { build } from 'rolldown'

/** Modules find the files beside their source, and the decoding thread its script in the build. */
const ownPlaces = {
  name: 'own-places',
  transform: (code, id) =>
    code
      .replace(
        /(["'])\.\.\/decoding\/worker\.js\1/,
        JSON.stringify(new URL('../dist/decoding/worker.js', import.meta.url)),
      )
      .replaceAll('import.meta.url', JSON.stringify(pathToFileURL(id).href))
      .replaceAll('import.meta.dirname', JSON.stringify(dirname(id))),
}

async function load(url, plugins = [constantBindings()], groups = [{ name: 'core', test: CORE }]) {
  const input = fileURLToPath(url)
  const dir = fileURLToPath(new URL(`../dist/bench/${basename(input, '.ts')}`, import.meta.url))
  await build({
    input: { entry: input },
    platform: 'node',
    logLevel: 'warn',
    external: (id) => !id.startsWith('.') && !isAbsolute(id),
    plugins: [ownPlaces, ...plugins],
    output: { dir, codeSplitting: { groups } },
  })
  return import(pathToFileURL(`${dir}/entry.js`).href)
}

const { CORE, constantBindings } = await load(new URL('../bundling.ts', import.meta.url), [], [])
const args = process.argv.slice(2)
process.exit(
  args[0] === 'feature'
    ? await (await load(new URL('feature-runner.ts', import.meta.url))).timeFeatures(args.slice(1), load)
    : await (await load(new URL('main.ts', import.meta.url))).main(args),
)
