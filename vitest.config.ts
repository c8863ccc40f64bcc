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
          testTimeout: 60_000,
        },
      },
      {
        test: {
          name: 'servers',
          include: [NEED_SERVERS],
          globalSetup: 'test/services/global-setup.ts',
          fileParallelism: false,
          testTimeout: 180_000,
          hookTimeout: 600_000,
        },
      },
    ],
  },
})
