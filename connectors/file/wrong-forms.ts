const PACKED: [name: string, magic: RegExp][] = [
  ['zstd', /^28b52ffd/],
  ['bzip2', /^425a683.314159/],
  ['xz', /^fd377a585a00/],
  ['lz4', /^04224d18/],
  ['zip', /^504b0304/],
]
const UTF_16 = /^(?:fffe|feff|(?:[0-7].00){4}|(?:00[0-7].){4})/
const ONE_A_LINE = 'upsink reads one message a line'

/** Why a file that begins with these bytes cannot be read at all, and the way on. */
export function findWrongForm(head: Buffer): string | undefined {
  const magic = head.toString('hex', 0, 8)
  const packer = PACKED.find(([, pattern]) => pattern.test(magic))
  if (packer) return `is compressed with ${packer[0]}, and only gzip is read directly. Unpack it into "upsink replay -"`
  if (magic.startsWith('4f626a01')) return `is an Avro container file, but ${ONE_A_LINE}. Dump the topic with kcat -J`
  if (/[1-9a-f]/.test(magic) && UTF_16.test(magic)) {
    return 'is UTF-16, but upsink reads UTF-8. Convert it with: iconv -f UTF-16 -t UTF-8'
  }
  const text = head.toString('utf8', 0, 64 * 1024).trimStart()
  // One stray line that is an array is only a bad message; here no line that follows is a message either.
  if (/^\[\s*\{/.test(text) && !/^[^\n]*\]\s*\n\s*\S/.test(text)) {
    return `is one JSON array, but ${ONE_A_LINE}. Convert it with: jq -c '.[]'`
  }
  if (/^\{[ \t\r]*\n\s*"/.test(text)) return `is pretty-printed JSON, but ${ONE_A_LINE}. Convert it with: jq -c .`
  if (/^[^\n]*\}\r+\{/.test(text)) return "ends its lines with CR alone. Convert it with: tr '\\r' '\\n'"
  return undefined
}
