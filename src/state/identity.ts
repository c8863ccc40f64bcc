import { randomUUID } from 'node:crypto'
import { readdir } from 'node:fs/promises'
import { join } from 'node:path'
import { UpsinkError } from '../support/errors.ts'
import { makeFolder } from '../support/files.ts'
import { readJsonFile, writeJsonFile } from './json-file.ts'

/** The version of all that a shard stores: commits, records, histories and documents. */
const STATE_VERSION = 1
const FILE_NAME = 'shard.json'

export interface Identity {
  readonly stateId: string
  /** How many times the shard has been opened. */
  readonly epoch: number
  readonly isRebuilt: boolean
}

export async function createIdentity(dir: string, { isRebuilt }: { isRebuilt: boolean }): Promise<void> {
  await writeJsonFile(join(dir, FILE_NAME), STATE_VERSION, { stateId: randomUUID(), epoch: 0, isRebuilt })
}

/** Makes the next epoch durable, under a new id if the folder is empty. */
export async function beginEpoch(dir: string): Promise<Identity> {
  await makeFolder(dir)
  const path = join(dir, FILE_NAME)
  const stored = await readJsonFile<Identity>(path, STATE_VERSION)
  if (!stored && (await readdir(dir)).some((name) => !name.startsWith(FILE_NAME))) {
    throw new UpsinkError('STATE_DAMAGED', `${path} is missing.`)
  }
  const identity = stored
    ? { ...stored, epoch: stored.epoch + 1 }
    : { stateId: randomUUID(), epoch: 1, isRebuilt: false }
  await writeJsonFile(path, STATE_VERSION, identity)
  return identity
}
