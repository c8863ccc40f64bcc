import { MemoryLog } from '../../src/testing/memory-log.ts'

export { change, type TestMessage as Sent } from '../../src/testing/messages.ts'

/** The test kit's log, for tests that drive a table or a pipeline themselves. */
export class MemoryTopic extends MemoryLog {
  constructor() {
    super('in')
  }
}
