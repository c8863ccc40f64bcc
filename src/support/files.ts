import { mkdir, open, readFile, rename } from 'node:fs/promises'
import { dirname, resolve } from 'node:path'

/** A new or renamed file survives a power cut only once its folder is synced. Windows cannot open a folder. */
export async function syncFolder(path: string): Promise<void> {
  if (process.platform === 'win32') return
  const folder = await open(path, 'r')
  await folder.sync().finally(() => folder.close())
}

export async function makeFolder(path: string): Promise<void> {
  const firstMade = await mkdir(path, { recursive: true })
  if (firstMade === undefined) return
  const top = dirname(resolve(firstMade))
  for (let folder = resolve(path); folder !== top; folder = dirname(folder)) await syncFolder(dirname(folder))
}

/** After a crash the file is the old one or the new one, whole. One call at a time for a path. */
export async function replaceFile(path: string, content: string | Buffer): Promise<void> {
  const draft = await open(`${path}.draft`, 'w')
  try {
    await draft.writeFile(content)
    await draft.datasync()
  } finally {
    await draft.close()
  }
  await rename(`${path}.draft`, path)
  await syncFolder(dirname(path))
}

export async function readFileIfPresent(path: string): Promise<Buffer | undefined> {
  try {
    return await readFile(path)
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ENOENT') return undefined
    throw error
  }
}
