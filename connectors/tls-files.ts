import { readFileSync } from 'node:fs'
import { type ConnectionOptions, createSecureContext } from 'node:tls'
import type { TlsFiles } from './tls-config.ts'

export function readTlsFiles(tls: TlsFiles): ConnectionOptions {
  const paths = [tls['ca-file'], tls['cert-file'], tls['key-file']]
  const [ca, cert, key] = paths.map((path) => (path === undefined ? undefined : readFileSync(path)))
  const secureContext = createSecureContext({ ca, cert, key, passphrase: tls['key-password'] })
  return { secureContext, ...(tls['server-name'] && { servername: tls['server-name'] }) }
}
