import { readFileSync } from 'node:fs'
import { availableParallelism } from 'node:os'
import { dirname, join } from 'node:path'

let knownCores: number | undefined

/**
 * Whether a core is left for decoding. The main thread takes one. Writing to destinations or to a cluster's topics takes
 * another, in the kernel, the codecs and the collector, and a thread that has to share it costs more than it saves.
 */
export function hasSpareCore({ writesOut }: { readonly writesOut: boolean }): boolean {
  knownCores ??= usableCores()
  return knownCores >= (writesOut ? 3 : 2)
}

/** The cores that this process can keep busy. A container's or a service's quota counts, which Node 20 does not look at. */
export function usableCores(cgroupDir = '/sys/fs/cgroup', membership = '/proc/self/cgroup'): number {
  const quotas = [[read(join(cgroupDir, 'cpu/cpu.cfs_quota_us')), read(join(cgroupDir, 'cpu/cpu.cfs_period_us'))]]
  for (let group = /^0::(\/.*)$/m.exec(read(membership))?.[1] ?? '/'; ; group = dirname(group)) {
    quotas.push(read(join(cgroupDir, group, 'cpu.max')).split(' '))
    if (group === dirname(group)) break
  }
  // No limit is written as "max" or as -1.
  const shares = quotas.map(([quota, period]) => Number(quota) / Number(period)).filter((share) => share > 0)
  return Math.min(availableParallelism(), ...shares)
}

function read(path: string): string {
  try {
    return readFileSync(path, 'latin1')
  } catch {
    return ''
  }
}
