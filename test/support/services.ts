import { onTestFinished } from 'vitest'
import { checkConfig, describeProblem } from '../../src/config/schema.ts'
import { Service, type ServiceOptions } from '../../src/service/service.ts'
import { connectorsFor } from '../../src/service/wiring.ts'
import type { MemoryTopic } from './memory-source.ts'
import { logInto } from './tables.ts'

export const ORDERS = { source: { topics: ['in'], format: 'changelog-json' }, key: ['id'] }

/** The real service, with each sink's Kafka source replaced by a topic in memory. */
export async function startOn(
  dir: string,
  topics: Record<string, MemoryTopic>,
  given: any = {},
  options: ServiceOptions = {},
) {
  const sinks = Object.fromEntries(Object.keys(topics).map((name) => [name, { ...ORDERS, ...given.sinks?.[name] }]))
  const result = checkConfig({ kafka: { brokers: ['127.0.0.1:1'] }, ...given, state: { dir, ...given.state }, sinks })
  if ('problems' in result) throw new Error(result.problems.map(describeProblem).join('\n'))
  const service = await Service.start(result.config, {
    logger: logInto(),
    connectors: async (config, name, log) => ({
      ...(await connectorsFor(config, name, log)),
      source: topics[name].source(),
    }),
    ...options,
  })
  onTestFinished(() => service.close())
  return service
}
