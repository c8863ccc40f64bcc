import { createRequire } from 'node:module'

// Several times as fast as zlib's. Importing it would have Node parse its long loader for names, at each start.
export const { crc32, crc32c } = createRequire(import.meta.url)('@node-rs/crc32') as typeof import('@node-rs/crc32')
