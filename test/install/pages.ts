import { mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect } from 'vitest'

const BLOCK = /^```(\w+)(?: file=(\S+))?\n(.*?)^```$/gms

export interface Reader {
  /** Puts the test's own addresses in the place of the page's. */
  adapt(text: string, file?: string): string
  /** Gives a command's standard output, and rejects if it fails. */
  shell(command: string, cwd: string): Promise<string>
}

/**
 * Does what a page of the manual says, in an empty folder. A block with `file=NAME` is saved under that name. In a
 * `console` block each line with a prompt is run, and must print the lines after it, in which `...` is any text.
 */
export async function followPage(page: string, cwd: string, { adapt, shell }: Reader) {
  mkdirSync(cwd, { recursive: true })
  for (const [, language, file, text] of readFileSync(page, 'utf8').matchAll(BLOCK)) {
    if (file) writeFileSync(join(cwd, file), adapt(text, file))
    if (language !== 'console') continue
    for (const step of adapt(text).split(/^\$ /m).slice(1)) {
      const [command, ...lines] = step.trimEnd().split('\n')
      const parts = lines.join('\n').split('...')
      const pattern = parts.map((part) => part.replace(/[^\w\s]/g, '\\$&')).join('.*')
      expect((await shell(command, cwd)).trim(), `${page}: ${command}`).toMatch(new RegExp(`^${pattern}$`, 's'))
    }
  }
}
