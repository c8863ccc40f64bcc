import { readFile } from 'node:fs/promises'
import type { ServerResponse } from 'node:http'
import { createRequire } from 'node:module'
import { dirname, extname, join } from 'node:path'
import { HttpError } from '../server/responses.ts'

/** Where the build puts the page, from the package's root. */
export const ASSETS_DIR = 'dist/dashboard'
export const SCRIPT = 'main.js'
/** The files that go into the build as they are, each with its source. */
export const COPIED: Readonly<Record<string, string>> = {
  'index.html': 'src/dashboard/page/index.html',
  'style.css': 'src/dashboard/page/style.css',
  'icon.svg': 'src/dashboard/page/icon.svg',
  'uplot.css': 'node_modules/uplot/dist/uPlot.min.css',
  'uplot-license.txt': 'node_modules/uplot/LICENSE',
}

const TYPES: Readonly<Record<string, string>> = {
  '.html': 'text/html',
  '.css': 'text/css',
  '.js': 'text/javascript',
  '.svg': 'image/svg+xml',
  '.txt': 'text/plain',
}

const POLICY = [
  "default-src 'none'",
  ...['script', 'style', 'img', 'connect'].map((kind) => `${kind}-src 'self'`),
  ...['base-uri', 'form-action', 'frame-ancestors', 'trusted-types'].map((what) => `${what} 'none'`),
  "require-trusted-types-for 'script'",
].join('; ')

export async function sendAsset(response: ServerResponse, name: string): Promise<void> {
  if (name !== SCRIPT && !Object.hasOwn(COPIED, name)) throw new HttpError(404, 'There is no such route.')
  const root = dirname(createRequire(import.meta.url).resolve('upsink/package.json'))
  const bytes = await readFile(join(root, ASSETS_DIR, name))
  response.writeHead(200, {
    'content-type': `${TYPES[extname(name)]}; charset=utf-8`,
    'content-length': bytes.length,
    'content-security-policy': POLICY,
  })
  response.end(bytes)
}
