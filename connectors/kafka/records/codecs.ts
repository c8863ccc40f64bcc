import { VarintReader, viewOf } from '../../../src/support/bytes.ts'
import { messageOf } from '../../../src/support/errors.ts'
import { LIMITS } from '../../../src/support/limits.ts'
import { lz4ContentBytes, zstdStatedBytes } from './frame-sizes.ts'

/** In the order of their numbers in a batch's attributes. */
export const CODEC_NAMES = ['none', 'gzip', 'snappy', 'lz4', 'zstd'] as const
export type CodecName = (typeof CODEC_NAMES)[number]

/** Room for the largest message. No codec allocates more, whatever its input claims. */
export const LARGEST_BATCH_BYTES = LIMITS.messageBytes + 2 ** 20

export interface Codec {
  compress(bytes: Buffer): Buffer
  decompress(bytes: Buffer): Buffer
}

const LOADERS: Record<CodecName, () => Promise<Codec>> = {
  none: async () => ({ compress: (bytes) => bytes, decompress: (bytes) => bytes }),
  gzip,
  snappy,
  lz4,
  zstd,
}

const loading = new Map<CodecName, Promise<Codec>>()

export function loadCodec(name: CodecName): Promise<Codec> {
  const codec = loading.get(name) ?? LOADERS[name]()
  loading.set(name, codec)
  return codec
}

function tooLarge(): Error {
  return new Error(`it holds more than the limit of ${LARGEST_BATCH_BYTES} bytes`)
}

function joined(parts: Buffer[]): Buffer {
  return parts.length === 1 ? parts[0] : Buffer.concat(parts)
}

async function gzip(): Promise<Codec> {
  const { gzipSync, gunzipSync } = await import('node:zlib')
  return {
    compress: (bytes) => gzipSync(bytes),
    decompress(bytes) {
      try {
        return gunzipSync(bytes, { maxOutputLength: LARGEST_BATCH_BYTES })
      } catch (error) {
        throw (error as NodeJS.ErrnoException).code === 'ERR_BUFFER_TOO_LARGE' ? tooLarge() : error
      }
    },
  }
}

/** Java's framing: a magic and two versions, then blocks that each follow their i32 size. librdkafka sends one bare block. */
const XERIAL_HEADER = Buffer.from('82534e41505059000000000100000001', 'hex')
const XERIAL_MAGIC = XERIAL_HEADER.subarray(0, 8)

async function snappy(): Promise<Codec> {
  const { compressSync, uncompressSync } = await import('snappy')
  const blocksOf = (bytes: Buffer): Buffer[] => {
    if (!XERIAL_MAGIC.equals(bytes.subarray(0, XERIAL_MAGIC.length))) return [bytes]
    const blocks: Buffer[] = []
    for (let at = XERIAL_HEADER.length; at < bytes.length; at += 4 + bytes.readUInt32BE(at)) {
      blocks.push(bytes.subarray(at + 4, at + 4 + bytes.readUInt32BE(at)))
    }
    return blocks
  }
  return {
    compress(bytes) {
      const block = compressSync(bytes)
      const framed = Buffer.concat([XERIAL_HEADER, Buffer.alloc(4), block])
      framed.writeUInt32BE(block.length, XERIAL_HEADER.length)
      return framed
    },
    decompress(bytes) {
      const blocks = blocksOf(bytes)
      // A block starts with the size of what it holds.
      const size = blocks.reduce((sum, block) => sum + new VarintReader(viewOf(block), 0).next(), 0)
      if (!(size <= LARGEST_BATCH_BYTES)) throw tooLarge()
      return joined(blocks.map((block) => uncompressSync(block, { copyOutputData: true }) as Buffer))
    },
  }
}

async function lz4(): Promise<Codec> {
  const { compressFrameSync, decompressFrameSync } = await import('lz4-napi')
  return {
    compress: (bytes) => compressFrameSync(bytes),
    decompress(bytes) {
      // No byte of LZ4 stands for more than 255, so only a large frame needs measuring.
      if (bytes.length * 255 > LARGEST_BATCH_BYTES && lz4ContentBytes(bytes) > LARGEST_BATCH_BYTES) throw tooLarge()
      return decompressFrameSync(bytes)
    },
  }
}

const ZSTD_OUTPUT_TOO_SMALL = /code -70$/

async function zstd(): Promise<Codec> {
  const { init, compress, decompress } = await import('@bokuweb/zstd-wasm')
  await init()
  const wrapped = (bytes: Uint8Array): Buffer => Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length)
  return {
    compress: (bytes) => wrapped(compress(bytes, 3)),
    decompress(bytes) {
      const stated = zstdStatedBytes(bytes)
      if (stated !== undefined && stated > LARGEST_BATCH_BYTES) throw tooLarge()
      // Java's frames do not state their size, so the room grows until they fit.
      for (let room = Math.max(2 ** 20, bytes.length * 16); ; room *= 4) {
        try {
          return wrapped(decompress(bytes, { defaultHeapSize: Math.min(room, LARGEST_BATCH_BYTES) }))
        } catch (error) {
          if (stated !== undefined || !ZSTD_OUTPUT_TOO_SMALL.test(messageOf(error)))
            throw new Error('it is not valid zstd')
          if (room >= LARGEST_BATCH_BYTES) throw tooLarge()
        }
      }
    },
  }
}
