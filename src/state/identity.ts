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
  /** The last epoch before this one that made a commit. A start that was killed before it made any leaves no gap. */
  readonly lastWritingEpoch?: number | undefined
  readonly isRebuilt: boolean
}

export async function createIdentity(dir: string, { isRebuilt }: { isRebuilt: boolean }): Promise<Identity> {
  const identity = { stateId: randomUUID(), epoch: 0, isRebuilt }
  await writeJsonFile(join(dir, FILE_NAME), STATE_VERSION, identity)
  return identity
}

interface StoredIdentity extends Identity {
  /** The last commit when this epoch began. */
  readonly startSequence?: number
}

/** Gives a new id to an empty folder. */
export async function loadIdentity(dir: string): Promise<StoredIdentity> {
  await makeFolder(dir)
  const path = join(dir, FILE_NAME)
  const stored = await readJsonFile<StoredIdentity>(path, STATE_VERSION)
  if (stored) return stored
  if ((await readdir(dir)).some((name) => !name.startsWith(FILE_NAME))) {
    throw new UpsinkError('STATE_DAMAGED', `${path} is missing.`)
  }
  return createIdentity(dir, { isRebuilt: false })
}

/** Makes the next epoch durable. `startSequence` is the journal's last commit. */
export async function beginEpoch(dir: string, last: StoredIdentity, startSequence: number): Promise<Identity> {
  const lastWritingEpoch = last.startSequence === startSequence ? last.lastWritingEpoch : last.epoch
  const identity = { ...last, epoch: last.epoch + 1, lastWritingEpoch, startSequence }
  await writeJsonFile(join(dir, FILE_NAME), STATE_VERSION, identity)
  return identity
}
