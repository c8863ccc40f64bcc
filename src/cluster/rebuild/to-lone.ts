import { readdir, rm } from 'node:fs/promises'
import { basename, dirname, join } from 'node:path'
import type { DestinationPlan } from '../../outbox/plan.ts'
import { openLedger } from '../../outbox/progress.ts'
import { Scratch } from '../../outbox/spool.ts'
import type { SinkContext } from '../../service/sink-context.ts'
import { gatherLeftRows, type LeftRows } from './left-rows.ts'

/** Replaces a member's state by a lone instance's empty one. Its name in the group goes last, so a crash leaves a refusal. */
export async function rebuildAsLone(sink: SinkContext, plans: readonly DestinationPlan[]): Promise<void> {
  const { name, folder } = sink
  const left = await gatherLeftRows(sink, plans)
  const staged = await folder.stageShard(name, 0)
  if (left) for (const plan of left.plans) await inherit(left, name, plan, join(staged, 'outbox', plan.name))
  await folder.adoptStagedShard(name, 0)
  const [shardDir, memberFile] = [folder.shardDir(name, 0), folder.memberFile(name)]
  const [dir, kept] = [dirname(shardDir), [shardDir, memberFile].map((path) => basename(path))]
  for (const entry of await readdir(dir)) if (!kept.includes(entry)) await rm(join(dir, entry), { recursive: true })
  await rm(memberFile)
}

async function inherit(left: LeftRows, sink: string, plan: DestinationPlan, dir: string): Promise<void> {
  const heir = await openLedger(dir, { sink, isRebuilt: true }, plan, 0)
  const writer = await new Scratch(dir, plan.memoryBytes, new AbortController().signal).create()
  for await (const changes of left.deletes()) {
    writer.out.buffer(changes)
    await writer.endFrame()
  }
  heir.progress.inherited = { ...(await writer.finish()), key: left.key }
  await heir.save()
}
