import { defineConfig } from 'vitest/config'

const NEED_SERVERS = 'test/**/*.servers.test.ts'

export default defineConfig({
  test: {
    projects: [
      {
        test: {
          name: 'local',
          include: ['{test,examples}/**/*.test.ts'],
          exclude: [NEED_SERVERS],
          maxWorkers: 2,
          testTimeout: 60_000,
        },
      },
      {
        test: {
          name: 'servers',
          include: [NEED_SERVERS],
          globalSetup: 'test/services/global-setup.ts',
          // Most of their time is spent waiting for servers.
          maxWorkers: 3,
          sequence: { groupOrder: 1 },
          testTimeout: 180_000,
          hookTimeout: 600_000,
        },
      },
    ],
  },
})
