import { readFileSync } from 'node:fs'
import { availableParallelism } from 'node:os'
import { join } from 'node:path'

/** The cores that this process can keep busy. A container's quota counts, which Node 20 does not look at. */
export function usableCores(cgroupDir = '/sys/fs/cgroup'): number {
  const read = (file: string): string | undefined => {
    try {
      return readFileSync(join(cgroupDir, file), 'latin1')
    } catch {
      return undefined
    }
  }
  const [quota, period] = read('cpu.max')?.split(' ') ?? [read('cpu/cpu.cfs_quota_us'), read('cpu/cpu.cfs_period_us')]
  // No limit is written as "max" or as -1.
  const share = Number(quota) / Number(period)
  return Math.min(availableParallelism(), share > 0 ? share : Number.POSITIVE_INFINITY)
}
