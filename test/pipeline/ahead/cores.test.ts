import { mkdirSync, writeFileSync } from 'node:fs'
import { availableParallelism } from 'node:os'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { usableCores } from '../../../src/pipeline/ahead/cores.ts'
import { scratchDir } from '../../support/scratch.ts'

test.each([
  [{}, availableParallelism()],
  [{ 'cpu.max': 'max 100000\n' }, availableParallelism()],
  [{ 'cpu.max': '50000 100000\n' }, 0.5],
  [{ 'cpu/cpu.cfs_quota_us': '-1\n', 'cpu/cpu.cfs_period_us': '100000\n' }, availableParallelism()],
  [{ 'cpu/cpu.cfs_quota_us': '100000\n', 'cpu/cpu.cfs_period_us': '100000\n' }, 1],
  [{ own: '0::/slice/unit\n', 'slice/cpu.max': '50000 100000\n', 'slice/unit/cpu.max': 'max 100000\n' }, 0.5],
])('a control group with %j has %d cores', (files, cores) => {
  const dir = scratchDir()
  for (const folder of ['cpu', 'slice/unit']) mkdirSync(join(dir, folder), { recursive: true })
  for (const [name, text] of Object.entries(files)) writeFileSync(join(dir, name), text)
  expect(usableCores(dir, join(dir, 'own'))).toBe(cores)
})
