import { describeProblem } from '../config/schema.ts'
import { UpsinkError } from '../support/errors.ts'
import { type CoordinationConfig, coordinationSchema } from './config.ts'
import { Coordination } from './coordination.ts'

export type { AtomicReference } from './atomic-reference.ts'
export type { Hold } from './claim.ts'
export type { FencedLock } from './fenced-lock.ts'
export type { WaitOptions } from './group.ts'
export type { Semaphore } from './semaphore.ts'
export type { Coordination, CoordinationConfig }

/** A client that needs no running service. The config has the keys of the `coordination` section. */
export function createCoordination(config: CoordinationConfig = {}): Coordination {
  const { data, error } = coordinationSchema.safeParse(config)
  if (data) return new Coordination(data)
  const problems = error.issues.map((issue) =>
    issue.code === 'invalid_key' ? { ...issue.issues[0], path: issue.path } : issue,
  )
  throw new UpsinkError('CONFIG', problems.map(describeProblem).join('\n'))
}
