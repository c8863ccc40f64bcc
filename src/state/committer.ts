import type { Commit } from './commit.ts'
import type { LargeEdits } from './large-edits.ts'

/** Makes a shard's commits durable somewhere else, before its journal takes them. */
export interface Committer {
  /** Is told of the edits of large records. */
  readonly largeEdits: LargeEdits
  /** Runs as a commit is sealed, before its records are taken. It may still edit some. */
  beforeSeal(): void
  /**
   * Is called in the same step, so that it can take whatever else belongs to the commit. Commits must become durable in
   * the order of the calls. It gives the shard's next bookmark, or rejects, and so fails the shard.
   */
  commit(parts: readonly Commit[]): Promise<Buffer>
}
