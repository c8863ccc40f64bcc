// `manifest.json`, version 1, is a file as json-file.ts has it, whose value is a `Manifest`. It is replaced whole, and only
// once the files that it names are durable. Any other segment in the folder is left over from a crash.

import { rm } from 'node:fs/promises'
import { join } from 'node:path'
import { readJsonFile, writeJsonFile } from '../state/json-file.ts'
import { syncFolder } from '../support/files.ts'
import type { SegmentFacts } from './file/segment-writer.ts'

const VERSION = 1
const MANIFEST_NAME = 'manifest.json'

/** How much of a shard's past its segments hold. */
export interface Coverage {
  /** The last commit that is in them. */
  readonly sequence: number
  /** No later commit counts as made before this time. */
  readonly floorMs: number
  /** The time of the image of the table that history starts from; null if it starts from a new, empty table. */
  readonly imageMs: number | null
  /** Versions that only reads before this time would need may be gone; null if none is. */
  readonly prunedMs: number | null
  /** The times that were lost with damaged files, from the oldest on. */
  readonly gaps?: readonly Gap[] | undefined
}

export interface Gap {
  readonly fromMs: number
  /** The first time that is known again. */
  readonly untilMs: number
}

export interface Manifest extends Coverage {
  readonly stateId: string
  /** The last of the shard's epochs in which its segments were on. */
  readonly epoch: number
  readonly nextId: number
  /** From the oldest to the newest. */
  readonly segments: readonly (SegmentFacts & { readonly id: number })[]
}

export function readManifest(dir: string): Promise<Manifest | undefined> {
  return readJsonFile<Manifest>(join(dir, MANIFEST_NAME), VERSION)
}

export function writeManifest(dir: string, manifest: Manifest): Promise<void> {
  return writeJsonFile(join(dir, MANIFEST_NAME), VERSION, manifest)
}

export async function removeManifest(dir: string): Promise<void> {
  await rm(join(dir, MANIFEST_NAME), { force: true })
  await syncFolder(dir)
}

export function segmentPath(dir: string, id: number): string {
  return join(dir, `${String(id).padStart(12, '0')}.segment`)
}

/** Undefined for a name that is no segment's. */
export function segmentIdOf(name: string): number | undefined {
  return /^\d{12}\.segment$/.test(name) ? Number.parseInt(name, 10) : undefined
}
